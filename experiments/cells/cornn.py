"""coRNN (Rusch and Mishra 2021): coupled, damped oscillators, at places y with velocities z.

seqjax forecast --model=experiments/cells/cornn.py:cornn --dt=0.2
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import seqjax


def init(key: Array, features: int, hidden: int) -> tuple:
    inputs, zeros = features + 2 * hidden, jnp.zeros(hidden)
    w = jax.random.uniform(key, (inputs, hidden), minval=-1, maxval=1) / inputs**0.5
    return {"w": w}, {"b": zeros}, (zeros, zeros)


def step(
    p: Any,
    state: tuple,
    x: Array,
    key: Any,
    dt: float = 0.1,
    gamma: float = 1.0,
    damping: float = 1.0,
) -> tuple:
    y, z = state
    z = z + dt * (jnp.tanh(p.w(x, y, z) + p.b) - gamma * y - damping * z)
    y = y + dt * z
    return (y, z), y


cornn = seqjax.Cell(init, step)
