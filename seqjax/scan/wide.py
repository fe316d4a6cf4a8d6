"""The way for wide cells: the weights' gradient is formed after the loop.

Autodiff would add a thin product to that gradient at every step. Here the loop records what enters
and leaves each map. The way back replays each step from those records, and one large product of
what entered with the gradient of what left is then the weights' gradient, for any cell.
"""

import functools
from typing import Any

import jax
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Packed, advance, blocks, joined
from seqjax.scan.products import outer_sum, times_at_each_step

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
    known: dict[str, Float[Array, "time batch out"]],
) -> Scanned:
    """`known` is added to what leaves a map: the part of its product made beforehand."""
    return _forward(cell, reverse, packed, state, xs, valid, keep, known)[0]


def _forward(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Array,
    valid: Array | None,
    keep: Array | None,
    known: ByMap,
) -> tuple[Scanned, Any]:
    times = {name: times_at_each_step(matrix, xs.shape[1]) for name, matrix in packed.items()}

    def step(state: State, x: Array, valid: Any, known: ByMap, keep: Any) -> tuple[State, tuple]:
        entered, left = {}, {}

        def product(name: str, parts: list[Array]) -> Array:
            entered[name] = joined(parts)
            left[name] = times[name](entered[name]) + known.get(name, 0)
            return left[name]

        after, output = advance(cell, product, state, x, valid, keep)
        return after, (output, state, entered, left)

    state, (outputs, *records) = jax.lax.scan(
        lambda state, inputs: jax.vmap(step)(state, *inputs, keep),
        state,
        (xs, valid, known),
        reverse=reverse,
    )
    return (state, outputs), (packed, xs, valid, keep, dict.fromkeys(known), *records)


def _backward(cell: Cell, reverse: bool, saved: Any, cotangent: Scanned) -> tuple:
    packed, xs, valid, keep, known, states, entered, left = saved
    widths = {"x": xs.shape[2], "h": states[0].shape[2]}
    times = {
        name: tuple(
            times_at_each_step(block, xs.shape[1], transpose=True)
            for block in blocks(packed[name], [widths[part] for part in affine.reads])
        )
        for name, affine in cell.maps
    }

    def step(d_state: State, inputs: tuple, keep: Any) -> tuple[State, Any]:
        state, x, left, valid, d_output = inputs

        def replay(state: State, x: Array, left: ByMap) -> tuple[State, Array]:
            def product(name: str, parts: list[Array]) -> Array:
                return _recorded(times[name], parts, left[name])

            return advance(cell, product, state, x, valid, keep)

        d_state, *slopes = jax.vjp(replay, state, x, left)[1]((d_state, d_output))
        return d_state, tuple(slopes)

    d_state, slopes = jax.lax.scan(
        lambda d_state, inputs: jax.vmap(step)(d_state, inputs, keep),
        cotangent[0],
        (states, xs, left, valid, cotangent[1]),
        reverse=not reverse,
    )
    d_xs, d_left = slopes
    d_packed = {name: outer_sum(entered[name], d_left[name]) for name in packed}
    return d_packed, d_state, d_xs, None, None, {name: d_left[name] for name in known}


scan_wide.defvjp(_forward, _backward)


@jax.custom_vjp
def _recorded(times_transposed: tuple, parts: list[Array], left: Array) -> Array:
    """What left a map, with the gradient that its product of `parts` would have."""
    return left


_recorded.defvjp(
    lambda times_transposed, parts, left: (left, times_transposed),
    lambda times_transposed, slope: (None, [times(slope) for times in times_transposed], slope),
)
