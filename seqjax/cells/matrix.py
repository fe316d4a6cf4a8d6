"""Linear cells whose state is a matrix for each head, which stores values under keys.

Their papers' short convolutions are in the residual block, in front of the cell.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.cells.cell import Cell, State
from seqjax.cells.parts import generator, glorots, layer_norm, rms_norm, sigmoid, silu
from seqjax.cells.recurrences import diagonal, matrix_memory, stabilized


def _mlstm_init(key: Array, features: int, hidden: int, heads: int = 4) -> tuple:
    size, gates = hidden // heads, np.zeros((features, heads))
    matrices = glorots(generator(key), features, q=hidden, k=hidden, v=hidden, output=hidden)
    params = {
        "input_bias": np.zeros(heads),
        "forget_bias": np.linspace(3, 6, heads),
        "gain": np.ones(hidden),
    }
    state = np.zeros((heads, size, size)), np.zeros((heads, size)), np.zeros(heads)
    return matrices | {"input": gates, "forget": gates}, params, state


def _mlstm(p: Any, state: State, x: Array, key: Any, heads: int = 4) -> tuple:
    """The mLSTM of Beck et al. 2024, with each head's output normalized."""
    memory, n, m = state
    q, k, v = (product(x).reshape(heads, -1) for product in (p.q, p.k, p.v))
    log_f = jax.nn.log_sigmoid(p.forget(x) + p.forget_bias)
    m, log_f, log_i = stabilized(m, log_f, p.input(x) + p.input_bias)
    k = jnp.exp(log_i)[:, None] * k / k.shape[1] ** 0.5
    memory, read = matrix_memory(memory, q, k, v, log_f)
    n = diagonal(n, jnp.exp(log_f)[:, None], k)
    h = read / jnp.maximum(abs((n * q).sum(1)), jnp.exp(-m))[:, None]
    return (memory, n, m), sigmoid(p.output(x)) * p.gain * layer_norm(h).ravel()


def _decay_init(rng: np.random.Generator, heads: int) -> dict[str, np.ndarray]:
    """Mamba-2's: time steps from 0.001 to 0.1, and rates from 1 to 16."""
    dt = np.exp(rng.uniform(np.log(0.001), np.log(0.1), heads))
    return {"dt_bias": np.log(np.expm1(dt)), "log_rate": np.log(rng.uniform(1, 16, heads))}


def _mamba2_init(
    key: Array, features: int, hidden: int, heads: int = 4, state_size: int = 64
) -> tuple:
    rng = generator(key)
    matrices = glorots(rng, features, u=hidden, gate=hidden, b=state_size, c=state_size, dt=heads)
    params = _decay_init(rng, heads) | {"skip": np.ones(heads), "gain": np.ones(hidden)}
    return matrices, params, np.zeros((heads, state_size, hidden // heads))


def _mamba2(p: Any, memory: Array, x: Array, key: Any, heads: int = 4) -> tuple:
    """The selective state space of Dao and Gu 2024. All heads share B and C."""
    u, b, c = silu(p.u(x)).reshape(heads, -1), silu(p.b(x))[None], silu(p.c(x))[None]
    dt = jax.nn.softplus(p.dt(x) + p.dt_bias)
    memory, read = matrix_memory(memory, c, b, dt[:, None] * u, -dt * jnp.exp(p.log_rate))
    y = (read + p.skip[:, None] * u).ravel()
    return memory, p.gain * rms_norm(y * silu(p.gate(x)))


def _deltanet_init(key: Array, features: int, hidden: int, heads: int = 4) -> tuple:
    rng, size = generator(key), hidden // heads
    matrices = glorots(
        rng, features, q=hidden, k=hidden, v=hidden, gate=hidden, beta=heads, dt=heads
    )
    return (
        matrices,
        _decay_init(rng, heads) | {"gain": np.ones(hidden)},
        np.zeros((heads, size, size)),
    )


def _deltanet(
    p: Any, memory: Array, x: Array, key: Any, heads: int = 4, negative_eigenvalues: bool = False
) -> tuple:
    """Gated DeltaNet, of Yang et al. 2025. With beta up to 2, a step can also reflect the memory,
    which it needs to track a state such as parity (Grazzi et al. 2025)."""
    q, k, v = (silu(product(x)).reshape(heads, -1) for product in (p.q, p.k, p.v))
    q, k = (each * jax.lax.rsqrt((each**2).sum(1, keepdims=True) + 1e-6) for each in (q, k))
    beta = sigmoid(p.beta(x)) * (2 if negative_eigenvalues else 1)
    log_decay = -jnp.exp(p.log_rate) * jax.nn.softplus(p.dt(x) + p.dt_bias)
    memory, read = matrix_memory(memory, q / q.shape[1] ** 0.5, k, v, log_decay, beta)
    return memory, p.gain * rms_norm(read).ravel() * silu(p.gate(x))


mlstm = Cell(_mlstm_init, _mlstm, linear=True, block="residual")
mamba2 = Cell(_mamba2_init, _mamba2, linear=True, block="residual")
deltanet = Cell(_deltanet_init, _deltanet, linear=True, block="residual")
