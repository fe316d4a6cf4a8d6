"""The way for wide cells: the weights' gradient is formed after the loop.

Autodiff would add a thin product to that gradient at every step. Here the loop records what
enters each map and differentiates a zero added to what leaves it. One large product of the two
is then the gradient, for any cell.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Packed, advance, blocks, joined, storing_products
from seqjax.scan.precision import outer_sum, rounded, times

Scanned = tuple[State, Float[Array, "time batch hidden"]]
ByMap = dict[str, Array]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def scan_wide(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    keep: Float[Array, "batch hidden"] | None,
) -> Scanned:
    return _forward(cell, reverse, packed, state, xs, valid, keep)[0]


def _forward(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Array,
    valid: Array | None,
    keep: Array | None,
) -> tuple[Scanned, Any]:
    packed = jax.tree.map(rounded, packed)

    def step(state: State, zeros: ByMap, *inputs: Any) -> tuple[State, tuple[Array, ByMap]]:
        entered = {}

        def product(name: str, parts: list[Array]) -> Array:
            entered[name] = joined(parts)
            return _tapped_product(packed[name], parts, zeros[name])

        state, output = advance(cell, product, state, *inputs)
        return state, (output, entered)

    def run(zeros: ByMap, state: State, xs: Array) -> tuple[Scanned, ByMap]:
        body = storing_products(lambda state, inputs: jax.vmap(step)(state, *inputs, keep))
        state, (outputs, entered) = jax.lax.scan(body, state, (zeros, xs, valid), reverse=reverse)
        return (state, outputs), entered

    zeros = {name: jnp.zeros((*xs.shape[:2], w.shape[1]), xs.dtype) for name, w in packed.items()}
    scanned, pullback, entered = jax.vjp(run, zeros, state, xs, has_aux=True)
    return scanned, (pullback, entered)


def _backward(cell: Cell, reverse: bool, saved: Any, cotangent: Scanned) -> tuple:
    pullback, entered = saved
    d_left, d_state, d_xs = pullback(cotangent)
    d_packed = {name: outer_sum(entered[name], d_left[name]) for name in entered}
    return d_packed, d_state, d_xs, None, None


scan_wide.defvjp(_forward, _backward)


@jax.custom_vjp
def _tapped_product(matrix: Array, parts: list[Array], zero: Array) -> Array:
    """[parts, 1] @ matrix + zero, without the cost of reading the zero."""
    return times(joined(parts), matrix)


def _tapped_forward(matrix: Array, parts: list[Array], zero: Array) -> tuple[Array, list[Array]]:
    return times(joined(parts), matrix), [block.T for block in blocks(matrix, parts, axis=0)]


def _tapped_backward(transposed: list[Array], cotangent: Array) -> tuple:
    return None, [times(cotangent, block) for block in transposed], cotangent


_tapped_product.defvjp(_tapped_forward, _tapped_backward)
