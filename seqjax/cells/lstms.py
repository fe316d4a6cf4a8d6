"""Later LSTMs. Their gates read the state, so they run step by step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.cells.cell import Cell, State
from seqjax.cells.parts import generator, glorot, layer_norm, orthogonal, sigmoid
from seqjax.cells.recurrences import stabilized


def _lstm_ln_init(key: Array, features: int, hidden: int) -> tuple:
    rng, zeros = generator(key), np.zeros(hidden)
    recurrent = np.hstack([orthogonal(rng, hidden) for _ in range(4)])
    params = {"input_gain": np.ones(4 * hidden), "state_gain": np.ones(4 * hidden)}
    params |= {
        "bias": np.repeat([0.0, 1, 0, 0], hidden),
        "cell_gain": zeros + 1,
        "cell_bias": zeros,
    }
    return {"input": glorot(rng, features, 4 * hidden), "state": recurrent}, params, (zeros, zeros)


def _lstm_ln(p: Any, state: State, x: Array, key: Any) -> tuple:
    """The LSTM with layer normalization, of Ba et al. 2016."""
    h, c = state
    gates = p.input_gain * layer_norm(p.input(x)) + p.state_gain * layer_norm(p.state(h)) + p.bias
    i, f, g, o = jnp.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
    h = sigmoid(o) * jnp.tanh(p.cell_gain * layer_norm(c) + p.cell_bias)
    return (h, c), h


def _slstm_init(key: Array, features: int, hidden: int, heads: int = 4) -> tuple:
    rng, size, zeros = generator(key), hidden // heads, np.zeros(hidden)
    recurrent = [np.hstack([orthogonal(rng, size) for _ in range(4)]) for _ in range(heads)]
    matrices = {"input": glorot(rng, features, 4 * hidden), "state": np.stack(recurrent)}
    bias = np.zeros((heads, 4, size))
    bias[:, 1] = np.linspace(-3, 6, size)
    # The scale m starts so low that the first step's input gate sets it.
    return matrices, {"bias": bias.ravel()}, (zeros, zeros, zeros, zeros - 100)


def _slstm(p: Any, state: State, x: Array, key: Any, heads: int = 4) -> tuple:
    """The sLSTM of Beck et al. 2024: an exponential input gate, and a normalizer n. Each head's
    gates read only that head's state."""
    h, c, n, m = state
    gates = (p.input(x) + p.state(h) + p.bias).reshape(heads, 4, -1)
    i, f, z, o = (gate.ravel() for gate in jnp.unstack(gates, axis=1))
    m, log_f, log_i = stabilized(m, jax.nn.log_sigmoid(f), i)
    c = jnp.exp(log_f) * c + jnp.exp(log_i) * jnp.tanh(z)
    n = jnp.exp(log_f) * n + jnp.exp(log_i)
    h = sigmoid(o) * c / n
    return (h, c, n, m), h


lstm_ln = Cell(_lstm_ln_init, _lstm_ln)
slstm = Cell(_slstm_init, _slstm, block="residual")
