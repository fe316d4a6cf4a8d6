"""The implementation for narrow cells: the batch is the last axis.

With few units, vector instructions are only filled across the batch. The weights are small, so
their gradient is summed inside the loop. It is plain autodiff.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Matrices, advance, blocks


def scan_narrow(
    cell: Cell,
    reverse: bool,
    matrices: Matrices,
    params: dict,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    seeds: Array | None,
    dropout_mask: Float[Array, "batch hidden"] | None,
) -> tuple[State, Float[Array, "time batch hidden"]]:
    turned = {name: matrix.T for name, matrix in matrices.items()}
    step: Any = functools.partial(
        advance, cell, lambda name, parts: _product(turned[name], parts), params
    )
    batched = jax.vmap(step, in_axes=-1, out_axes=-1)
    state, dropout_mask = _moved((state, dropout_mask), 0, -1)

    # Only a step's products are kept for the backward pass. The rest is cheaper to compute again.
    @functools.partial(
        jax.checkpoint, policy=jax.checkpoint_policies.dots_saveable, prevent_cse=False
    )
    def body(state: State, inputs: tuple) -> tuple[State, Array]:
        return batched(state, *inputs, dropout_mask)

    state, outputs = jax.lax.scan(body, state, _moved((xs, valid, seeds), 1, -1), reverse=reverse)
    return _moved(state, -1, 0), _moved(outputs, -1, 1)


@jax.custom_jvp
def _product(matrix: Float[Array, "out in"], parts: list[Array]) -> Array:
    return matrix @ jnp.concatenate(parts)


@_product.defjvp
def _product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (matrix, parts), (d_matrix, d_parts) = primals, tangents
    pieces = blocks(matrix, [len(part) for part in parts], axis=1)
    moves = [piece @ d_part for piece, d_part in zip(pieces, d_parts, strict=True)]
    return matrix @ jnp.concatenate(parts), sum(moves, d_matrix @ jnp.concatenate(parts))


def _moved(arrays: Any, source: int, destination: int) -> Any:
    return jax.tree.map(lambda array: jnp.moveaxis(array, source, destination), arrays)
