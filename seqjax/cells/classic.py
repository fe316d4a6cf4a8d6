"""The classic cells. In every GRU, z is the update gate: at 1 the state stays as it is."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from seqjax.cells.affine import Affine, cell
from seqjax.cells.cell import State
from seqjax.cells.parts import sigmoid


@cell(mix=Affine("xh"))
def rnn(maps: Any, state: State, x: Array) -> State:
    """h' = tanh(W [x, h] + b). Elman 1990."""
    (h,) = state
    return (jnp.tanh(maps.mix(x, h)),)


@cell(mix=Affine("xh"))
def rnn_relu(maps: Any, state: State, x: Array) -> State:
    """h' = max(0, W [x, h] + b)."""
    (h,) = state
    return (jnp.maximum(maps.mix(x, h), 0),)


@cell(gates=Affine("xh", biases=(0, 1, 0, 0)), initial=(0, 0))
def lstm(maps: Any, state: State, x: Array) -> State:
    """Hochreiter and Schmidhuber 1997, with a forget gate whose bias starts at 1."""
    h, c = state
    i, f, g, o = jnp.split(maps.gates(x, h), 4)
    c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
    return sigmoid(o) * jnp.tanh(c), c


@cell(gates=Affine("xh", biases=(0, 0)), from_input=Affine("x"), from_state=Affine("h"))
def gru(maps: Any, state: State, x: Array) -> State:
    """The reset gate acts after the recurrent product, as in PyTorch and cuDNN."""
    (h,) = state
    r, z = jnp.split(sigmoid(maps.gates(x, h)), 2)
    candidate = jnp.tanh(maps.from_input(x) + r * maps.from_state(h))
    return (z * h + (1 - z) * candidate,)


@cell(gates=Affine("xh", biases=(0, 0)), candidate=Affine("xh"))
def gru_cho(maps: Any, state: State, x: Array) -> State:
    """The reset gate acts before the recurrent product, as in Cho et al. 2014."""
    (h,) = state
    r, z = jnp.split(sigmoid(maps.gates(x, h)), 2)
    candidate = jnp.tanh(maps.candidate(x, r * h))
    return (z * h + (1 - z) * candidate,)


@cell(gates=Affine("xh", biases=(0, 0)))
def gru_simple(maps: Any, state: State, x: Array) -> State:
    """A GRU with an update gate and no reset gate."""
    (h,) = state
    z, candidate = jnp.split(maps.gates(x, h), 2)
    return (sigmoid(z) * h + (1 - sigmoid(z)) * jnp.tanh(candidate),)
