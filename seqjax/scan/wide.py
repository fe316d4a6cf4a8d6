"""The implementation for wide cells: the weights' gradient is formed after the loop.

Autodiff would add a thin product to that gradient at every step. Here the loop records each map's
inputs and preactivations, and the derivative replays each step from those records. The weights
enter it through one product outside the loop, so in reverse mode their gradient is one product too.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Packed, advance, blocks, joined
from seqjax.scan.products import is_reduced, matmul, times_at_each_step, transposed

Scanned = tuple[State, Float[Array, "time batch hidden"]]
ByMap = dict[str, Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def scan_wide(
    cell: Cell,
    reverse: bool,
    packed: Packed,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    dropout_mask: Float[Array, "batch hidden"] | None,
    known: dict[str, Float[Array, "time batch out"]],
) -> Scanned:
    """`known` is added to a map's preactivations: the part of its product made beforehand."""
    return _forward(cell, reverse, packed, state, xs, valid, dropout_mask, known)[0]


def _forward(cell: Cell, reverse: bool, *arguments: Any) -> tuple[Scanned, Any]:
    packed, state, xs, valid, dropout_mask, known = arguments
    times = {name: times_at_each_step(matrix, xs.shape[1]) for name, matrix in packed.items()}

    def step(state: State, x: Array, valid: Any, known: ByMap, mask: Any) -> tuple[State, tuple]:
        inputs, preactivations = {}, {}

        def product(name: str, parts: list[Array]) -> Array:
            inputs[name] = joined(parts)
            preactivations[name] = times[name](inputs[name]) + known.get(name, 0)
            return preactivations[name]

        after, output = advance(cell, product, state, x, valid, mask)
        return after, (output, state, inputs, preactivations)

    state, (outputs, *records) = jax.lax.scan(
        lambda state, given: jax.vmap(step)(state, *given, dropout_mask),
        state,
        (xs, valid, known),
        reverse=reverse,
    )
    return (state, outputs), records


@scan_wide.defjvp
def _jvp(cell: Cell, reverse: bool, primals: tuple, tangents: tuple) -> tuple[Scanned, Scanned]:
    packed, _, xs, valid, mask, _ = primals
    d_packed, d_state, d_xs, _, d_mask, d_known = tangents
    scanned, (states, inputs, preactivations) = _forward(cell, reverse, *primals)
    widths, products, d_preactivations = {"x": xs.shape[2], "h": states[0].shape[2]}, {}, {}
    for name, affine in cell.maps:
        pieces = blocks(packed[name], [widths[part] for part in affine.reads])
        products[name] = _recorded_product(pieces, xs.shape[1])
        tangent = _tangent_by_weights(inputs[name], packed[name], d_packed[name])
        d_preactivations[name] = tangent + d_known[name] if name in d_known else tangent

    def replay(valid: Any, state: State, x: Array, recorded: ByMap, mask: Any) -> tuple:
        def product(name: str, parts: list[Array]) -> Array:
            return products[name](parts, recorded[name])

        return advance(cell, product, state, x, valid, mask)

    # Reverse mode computes a step's gates again, which is cheaper than storing them.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(d_state: State, given: tuple) -> tuple[State, Array]:
        valid, recorded, d_given = given
        batched = functools.partial(jax.vmap(replay), valid)
        return jax.jvp(batched, (*recorded, mask), (d_state, *d_given, d_mask))[1]

    given = valid, (states, xs, preactivations), (d_xs, d_preactivations)
    return scanned, jax.lax.scan(step, d_state, given, reverse=reverse)


def _tangent_by_weights(inputs: Array, matrix: Array, d_matrix: Array) -> Array:
    if is_reduced():
        return jax.jvp(functools.partial(matmul, inputs), (matrix,), (d_matrix,))[1]
    # Written so that its transpose, the gradient, is a product of the form that a CPU does fast.
    columns = transposed(inputs.reshape(-1, inputs.shape[2]))
    return jnp.einsum("in,io->no", columns, d_matrix).reshape(*inputs.shape[:2], -1)


def _recorded_product(pieces: list[Array], batch: int) -> Any:
    """From a map's parts and its recorded result to that result, with the product's derivative."""
    if is_reduced():
        times = tuple(times_at_each_step(piece, batch, transpose=True) for piece in pieces)
        return functools.partial(_recorded_in_bfloat16, times)
    return functools.partial(_recorded, [transposed(piece) for piece in pieces])


@jax.custom_jvp
def _recorded(transposes: list[Array], parts: list[Array], result: Array) -> Array:
    return result


@_recorded.defjvp
def _recorded_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (transposes, _, result), (_, d_parts, d_result) = primals, tangents
    pairs = zip(d_parts, transposes, strict=True)
    return result, sum((jnp.einsum("i,oi->o", *pair) for pair in pairs), d_result)


# The transpose of a product in bfloat16 would be one in float32, so it is written out.
@jax.custom_vjp
def _recorded_in_bfloat16(times_transposed: tuple, parts: list[Array], result: Array) -> Array:
    return result


_recorded_in_bfloat16.defvjp(
    lambda times_transposed, parts, result: (result, times_transposed),
    lambda times_transposed, gradient: (None, [t(gradient) for t in times_transposed], gradient),
)
