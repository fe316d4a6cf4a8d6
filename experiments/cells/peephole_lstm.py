"""An LSTM with peepholes and a projection (Sak et al. 2014), and zoneout (Krueger et al. 2017).

seqjax forecast --model=experiments/cells/peephole_lstm.py:lstm --projection=16 --zoneout=0.2
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import seqjax
from seqjax import sigmoid


def init(key: Array, features: int, hidden: int, projection: int = 24) -> tuple:
    draw, (first, second) = jax.nn.initializers.glorot_uniform(), jax.random.split(key)
    gates = draw(first, (features + projection, 4 * hidden))
    params = {
        "peepholes": jnp.zeros((3, hidden)),
        "b": jnp.repeat(jnp.array([0.0, 1, 0, 0]), hidden),
    }
    state = {"h": jnp.zeros(projection), "c": jnp.zeros(hidden)}
    return {"gates": gates, "project": draw(second, (hidden, projection))}, params, state


def step(p: Any, state: dict, x: Array, key: Array | None, zoneout: float = 0.1) -> tuple:
    h, before = state["h"], state["c"]
    i, f, g, o = jnp.split(p.gates(x, h) + p.b, 4)
    i, f = sigmoid(i + p.peepholes[0] * before), sigmoid(f + p.peepholes[1] * before)
    c = f * before + i * jnp.tanh(g)
    h = p.project(sigmoid(o + p.peepholes[2] * c) * jnp.tanh(c))
    stays = zoneout if key is None else jax.random.bernoulli(key, zoneout, c.shape)
    return {"h": h, "c": stays * before + (1 - stays) * c}, h


lstm = seqjax.Cell(init, step)
