"""The implementation for narrow cells: the batch is the last axis.

With few units, vector instructions are only filled across the batch. The weights are small, so
their gradient is summed inside the loop. It is plain autodiff.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Packed, advance, blocks, joined


def scan_narrow(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    dropout_mask: Float[Array, "batch hidden"] | None,
) -> tuple[State, Float[Array, "time batch hidden"]]:
    matrices = {name: matrix.T for name, matrix in packed.items()}
    step = functools.partial(advance, cell, lambda name, parts: _product(matrices[name], parts))
    batched = jax.vmap(step, in_axes=-1, out_axes=-1)
    state, xs, dropout_mask = _swap_last_axes((state, xs, dropout_mask))

    # Only a step's products are kept for the backward pass. The rest is cheaper to compute again.
    @functools.partial(
        jax.checkpoint, policy=jax.checkpoint_policies.dots_saveable, prevent_cse=False
    )
    def body(state: State, inputs: tuple[Array, Array | None]) -> tuple[State, Array]:
        return batched(state, *inputs, dropout_mask)

    return _swap_last_axes(jax.lax.scan(body, state, (xs, valid), reverse=reverse))


@jax.custom_jvp
def _product(matrix: Float[Array, "out in"], parts: list[Array]) -> Array:
    return matrix @ joined(parts)


@_product.defjvp
def _product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (matrix, parts), (d_matrix, d_parts) = primals, tangents
    pieces = blocks(matrix, [len(part) for part in parts], axis=1)
    moves = [piece @ d_part for piece, d_part in zip(pieces, d_parts, strict=True)]
    return matrix @ joined(parts), sum(moves, d_matrix @ joined(parts))


def _swap_last_axes(arrays: tuple) -> tuple:
    return jax.tree.map(jnp.matrix_transpose, arrays)
