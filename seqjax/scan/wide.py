"""The implementation for wide cells: the weights' gradient is formed after the loop.

Autodiff would add a thin product to that gradient at every step. Here the loop records each
product's inputs and result, and the derivative replays each step from those records. The matrices
enter it through one product outside the loop, so in reverse mode their gradient is one product too.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State
from seqjax.scan.maps import Matrices, advance, blocks
from seqjax.scan.products import is_reduced, matmul, times_at_each_step, transposed

Scanned = tuple[State, Float[Array, "time batch hidden"]]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def scan_wide(
    cell: Cell,
    features: int,
    reverse: bool,
    matrices: Matrices,
    params: dict,
    state: State,
    xs: Float[Array, "time batch feature"] | None,
    valid: Bool[Array, "time batch"] | None,
    seeds: Array | None,
    dropout_mask: Float[Array, "batch hidden"] | None,
    known: dict[str, Float[Array, "time batch out"]],
) -> Scanned:
    """`known` has products of the input that were made beforehand. Their matrices come without the
    input's rows, and `xs` is None if nothing else reads it."""
    arguments = matrices, params, state, xs, valid, seeds, dropout_mask, known
    return _forward(cell, features, reverse, *arguments)[0]


def _forward(
    cell: Cell, features: int, reverse: bool, *arguments: Any
) -> tuple[Scanned, Any, list]:
    """Also gives the records, and for each product its matrix and the widths of its parts."""
    matrices, params, state, xs, valid, seeds, dropout_mask, known = arguments
    batch = jax.tree.leaves((xs, known))[0].shape[1]
    times = {name: times_at_each_step(matrix, batch) for name, matrix in matrices.items()}
    calls: list[tuple[str, list[int]]] = []

    def step(state: State, x: Any, valid: Any, seed: Any, known: dict, mask: Any) -> tuple:
        inputs: list = []
        preactivations = []
        calls.clear()

        def product(name: str, parts: list[Array]) -> Array:
            parts = parts[name in known :]
            calls.append((name, [len(part) for part in parts]))
            inputs.append(jnp.concatenate(parts) if parts else None)
            preactivations.append((times[name](inputs[-1]) if parts else 0) + known.get(name, 0))
            return preactivations[-1]

        x = jnp.zeros(features) if x is None else x
        after, output = advance(cell, product, params, state, x, valid, seed, mask)
        return after, (output, state, inputs, preactivations)

    stacked: tuple
    state, stacked = jax.lax.scan(
        lambda state, given: jax.vmap(step)(state, *given, dropout_mask),
        state,
        (xs, valid, seeds, known),
        reverse=reverse,
    )
    return (state, stacked[0]), stacked[1:], calls


@scan_wide.defjvp
def _jvp(cell: Cell, features: int, reverse: bool, primals: tuple, tangents: tuple) -> tuple:
    matrices, params, _, xs, valid, seeds, mask, known = primals
    d_matrices, d_params, d_state, d_xs, _, _, d_mask, d_known = tangents
    scanned, (states, inputs, preactivations), calls = _forward(cell, features, reverse, *primals)
    products, d_preactivations = [], []
    for (name, widths), vectors in zip(calls, inputs, strict=True):
        pieces = blocks(matrices[name], widths) if widths else []
        products.append(_recorded_product(pieces, scanned[1].shape[1]))
        moves = [_tangent_by_weights(vectors, matrices[name], d_matrices[name])] if widths else []
        d_preactivations.append(
            functools.reduce(jnp.add, moves + ([d_known[name]] if name in known else []))
        )

    def replay(
        valid: Any, seed: Any, params: dict, state: State, x: Any, recorded: list, mask: Any
    ) -> tuple:
        remaining = zip(products, recorded, strict=True)

        def product(name: str, parts: list[Array]) -> Array:
            times, result = next(remaining)
            return times(parts[name in known :], result)

        x = jnp.zeros(features) if x is None else x
        return advance(cell, product, params, state, x, valid, seed, mask)

    # Reverse mode computes a step's gates again, which is cheaper than storing them.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(d_state: State, given: tuple) -> tuple[State, Array]:
        fixed, recorded, d_given = given
        batched = functools.partial(jax.vmap(replay, (0, 0, None, 0, 0, 0, 0)), *fixed)
        return jax.jvp(batched, (params, *recorded, mask), (d_params, d_state, *d_given, d_mask))[1]

    given = (valid, seeds), (states, xs, preactivations), (d_xs, d_preactivations)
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
