"""minGRU (Feng et al. 2024, "Were RNNs All We Needed?"): a GRU whose gate ignores the state.

seqjax forecast --model=experiments/cells/min_gru.py:min_gru
"""

from typing import Any

from jax import Array

from seqjax import Affine, cell, sigmoid


@cell(gate=Affine("x"), candidate=Affine("x"))
def min_gru(maps: Any, state: tuple[Array], x: Array) -> tuple[Array]:
    (h,) = state
    z = sigmoid(maps.gate(x))
    return ((1 - z) * h + z * maps.candidate(x),)
