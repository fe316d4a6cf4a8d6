"""Linear cells in which each number of the state has a decay of its own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.cells.cell import Cell
from seqjax.cells.parts import generator, glorot, glorots, sigmoid
from seqjax.cells.recurrences import diagonal


def _mingru_init(key: Array, features: int, hidden: int) -> tuple:
    zeros = np.zeros(hidden)
    matrices = glorots(generator(key), features, gate=hidden, candidate=hidden)
    return matrices, {"gate_bias": zeros, "candidate_bias": zeros}, zeros


def _mingru(p: Any, h: Array, x: Array, key: Any) -> tuple:
    """A GRU whose gate ignores the state. Feng et al. 2024."""
    z = sigmoid(p.gate(x) + p.gate_bias)
    h = diagonal(h, 1 - z, z * (p.candidate(x) + p.candidate_bias))
    return h, h


def _lru_init(key: Array, features: int, hidden: int) -> tuple:
    """The eigenvalues are uniform on the ring of radii 0.5 to 0.999."""
    rng = generator(key)
    radius, phase = (
        np.sqrt(rng.uniform(0.5**2, 0.999**2, hidden)),
        rng.uniform(0, 2 * np.pi, hidden),
    )
    matrices = {
        name: rng.normal(0, (2 * features) ** -0.5, (features, hidden))
        for name in ("b_real", "b_imag")
    }
    matrices |= {
        name: rng.normal(0, hidden**-0.5, (hidden, hidden)) for name in ("c_real", "c_imag")
    }
    params = {
        "nu": np.log(-np.log(radius)),
        "theta": np.log(phase),
        "gamma": np.log(1 - radius**2) / 2,
    }
    return matrices | {"d": glorot(rng, features, hidden)}, params, np.zeros(hidden, complex)


def _lru(p: Any, h: Array, x: Array, key: Any) -> tuple:
    """The linear recurrent unit, with a complex state. Orvieto et al. 2023."""
    eigenvalues, gain = jnp.exp(-jnp.exp(p.nu) + 1j * jnp.exp(p.theta)), jnp.exp(p.gamma)
    h = diagonal(h, eigenvalues, jax.lax.complex(gain * p.b_real(x), gain * p.b_imag(x)))
    return h, p.c_real(h.real) - p.c_imag(h.imag) + p.d(x)


def _rglru_init(key: Array, features: int, hidden: int, heads: int = 4) -> tuple:
    """With its gate wide open, a unit starts with a decay between 0.9 and 0.999."""
    rng, size, zeros = generator(key), hidden // heads, np.zeros(hidden)
    gates = {
        name: rng.normal(0, size**-0.5, (heads, size, size)) for name in ("recurrence", "write")
    }
    rate = np.log(np.expm1(-np.log(rng.uniform(0.9, 0.999, hidden)) / 8))
    params = {"rate": rate, "recurrence_bias": zeros, "write_bias": zeros}
    return {"input": glorot(rng, features, hidden)} | gates, params, zeros


def _rglru(p: Any, h: Array, x: Array, key: Any) -> tuple:
    """Griffin's real-gated LRU, after a linear map to its width. De et al. 2024."""
    u = p.input(x)
    r, i = sigmoid(p.recurrence(u) + p.recurrence_bias), sigmoid(p.write(u) + p.write_bias)
    a = jnp.exp(-8 * jax.nn.softplus(p.rate) * r)
    h = diagonal(h, a, jnp.sqrt(jnp.maximum(1 - a * a, 1e-6)) * i * u)
    return h, h


mingru = Cell(_mingru_init, _mingru, linear=True, block="residual")
lru = Cell(_lru_init, _lru, linear=True, block="residual")
rglru = Cell(_rglru_init, _rglru, linear=True, block="residual")
