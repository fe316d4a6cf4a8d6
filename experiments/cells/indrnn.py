"""IndRNN (Li et al. 2018): each unit has one recurrent weight, to itself.

seqjax forecast --model=experiments/cells/indrnn.py:indrnn
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import seqjax


def init(key: Array, features: int, hidden: int) -> tuple:
    first, second = jax.random.split(key)
    matrices = {"w": jax.nn.initializers.glorot_uniform()(first, (features, hidden))}
    params = {"u": jax.random.uniform(second, (hidden,)), "b": jnp.zeros(hidden)}
    return matrices, params, jnp.zeros(hidden)


def step(p: Any, h: Array, x: Array, key: Array | None) -> tuple:
    h = jax.nn.relu(p.w(x) + p.u.clip(-1, 1) * h + p.b)
    return h, h


indrnn = seqjax.Cell(init, step)
