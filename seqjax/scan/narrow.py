"""The way for narrow cells: batch on the last axis, and gates recomputed on the way back.

With few units, vector instructions are only filled across the batch, and reading stored gates
from memory costs more than computing them again. This is ordinary autodiff, so it also serves
forward-mode and higher derivatives.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Packed, advance, joined


def scan_narrow(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    keep: Float[Array, "batch hidden"] | None,
) -> tuple[State, Float[Array, "time batch hidden"]]:
    matrices = {name: matrix.T for name, matrix in packed.items()}
    step = functools.partial(advance, cell, lambda name, parts: matrices[name] @ joined(parts))
    batched = jax.vmap(step, in_axes=-1, out_axes=-1)
    state, xs, keep = _swap_last_axes((state, xs, keep))

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def body(state: State, inputs: tuple[Array, Array | None]) -> tuple[State, Array]:
        return batched(state, *inputs, keep)

    return _swap_last_axes(jax.lax.scan(body, state, (xs, valid), reverse=reverse))


def _swap_last_axes(arrays: tuple) -> tuple:
    return jax.tree.map(jnp.matrix_transpose, arrays)
