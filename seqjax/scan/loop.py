"""Runs any cell over a batch of sequences."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State, Weights
from seqjax.scan.chunkwise import CHUNK
from seqjax.scan.inputs import Lookup, as_array, known_products
from seqjax.scan.maps import advance, dense, trace
from seqjax.scan.narrow import scan_narrow
from seqjax.scan.parallel import scan_parallel
from seqjax.scan.products import is_reduced, on_cpu
from seqjax.scan.wide import scan_wide

Implementation = Literal["narrow", "wide", "parallel"]
# Steps times examples whose work stays in a CPU's cache.
_ROWS = 512
# A state of more vectors than this is not stored for every step, but computed again.
_LARGE_STATE = 8


def choose_implementation(
    linear: bool, batch: int, steps: int, features: int, hidden: int
) -> Implementation:
    """The fastest one for one device's share of a batch. All give the same numbers."""
    if any(map(jax.export.is_symbolic_dim, (batch, steps))):
        return "wide"
    if linear and steps > 1:
        return "parallel"
    return (
        "narrow" if on_cpu() and not is_reduced() and features + hidden <= 64 <= batch else "wide"
    )


def scan(
    cell: Cell,
    weights: Weights,
    xs: Float[Array, "batch time feature"] | Lookup,
    state: State | None = None,
    *,
    mask: Bool[Array, "batch time"] | None = None,
    reverse: bool = False,
    dropout_mask: Float[Array, "batch hidden"] | None = None,
    key: Array | None = None,
    implementation: Implementation | None = None,
) -> tuple[Float[Array, "batch time hidden"], State]:
    """The output at every step, and the final state.

    Steps where `mask` is false are skipped and output zero. With `reverse` the sequence is read
    from its end, and each output stays at its input's place. `dropout_mask` is for recurrent
    dropout, and already scaled. From `key`, each step of each example gets its own.
    """
    if mask is not None and not isinstance(xs, Lookup):
        # A NaN would pass through `where` into the gradient. A cell may make one of zeros, too.
        xs = jnp.where(mask[..., None], xs, 1)
    inputs, valid = as_array(xs).swapaxes(0, 1), None if mask is None else mask.T
    steps, batch, features = inputs.shape
    found, (matrices, params) = trace(cell, weights, features), cell.split(weights)
    state = cell.initial_state(weights, batch) if state is None else state
    state = _promoted(state, jnp.result_type(inputs, *jax.tree.leaves(matrices)))
    given = inputs, valid, _seeds(key if found.reads_key else None, steps, batch)
    way = implementation or choose_implementation(cell.linear, batch, steps, features, found.width)
    size = sum(array.size for array in jax.tree.leaves(cell.initial_state(weights, 1)))
    is_large = size > _LARGE_STATE * found.width and not jax.export.is_symbolic_dim(steps)

    piece = CHUNK * max(_ROWS // CHUNK // batch, 1) if way == "parallel" else CHUNK
    if way == "parallel":
        run: Callable = functools.partial(scan_parallel, cell, matrices, params)
        state, outputs = _in_pieces(run, state, given, reverse, piece if on_cpu() else steps)
    elif is_large and steps > piece:
        run = functools.partial(
            scan_narrow, cell, False, dense(matrices), params, dropout_mask=dropout_mask
        )
        state, outputs = _in_pieces(run, state, given, reverse, piece)
    # The wide scan has a derivative of its own, which could not see closed-over values.
    elif way == "narrow" or found.closes_over_tracers:
        state, outputs = scan_narrow(
            cell, reverse, dense(matrices), params, state, *given, dropout_mask
        )
    else:
        matrices = dense(matrices)
        known = known_products(found, matrices, xs)
        matrices |= {name: matrices[name][features:] for name in known}
        is_unread = known and found.only_passes_input and len(known) == len(found.of_input)
        rest = None if is_unread else inputs, *given[1:], dropout_mask, known
        state, outputs = scan_wide(cell, features, reverse, matrices, params, state, *rest)
    return outputs.swapaxes(0, 1), state


def step(
    cell: Cell,
    weights: Weights,
    x: Float[Array, "batch feature"],
    state: State,
    dropout_mask: Float[Array, "batch hidden"] | None = None,
    key: Array | None = None,
) -> tuple[Float[Array, "batch hidden"], State]:
    """One step, for a decoder whose next input depends on this output."""
    matrices, params = cell.split(weights)
    matrices = dense(matrices)

    def product(name: str, parts: list[Array]) -> Array:
        return jnp.concatenate(parts) @ matrices[name]

    one = functools.partial(advance, cell, product, params)
    state, output = jax.vmap(one)(state, x, None, _seeds(key, len(x)), dropout_mask)
    return output, state


def _in_pieces(run: Callable, state: State, given: tuple, reverse: bool, most: int) -> tuple:
    """`run` on some steps at a time. Only their first state and their products are stored."""
    inputs, valid, seeds = jax.tree.map(lambda array: array[::-1], given) if reverse else given
    steps, count = len(inputs), -(-len(inputs) // most)
    if count == 1:
        state, outputs = run(state, inputs, valid, seeds)
        return state, outputs[::-1] if reverse else outputs
    if spare := -steps % count:
        valid = jnp.ones(inputs.shape[:2], bool) if valid is None else valid
        inputs, seeds = jax.tree.map(lambda a: jnp.concatenate([a, a[:spare]]), (inputs, seeds))
        valid = jnp.pad(valid, ((0, spare), (0, 0)))
    pieces = jax.tree.map(lambda a: a.reshape(count, -1, *a.shape[1:]), (inputs, valid, seeds))
    policy = jax.checkpoint_policies.dots_with_no_batch_dims_saveable
    piece = jax.checkpoint(
        lambda state, given: run(state, *given), policy=policy, prevent_cse=False
    )
    state, outputs = jax.lax.scan(piece, state, pieces)
    outputs = jax.lax.collapse(outputs, 0, 2)[:steps]
    return state, outputs[::-1] if reverse else outputs


def _seeds(key: Array | None, *shape: int) -> Array | None:
    return None if key is None else jax.random.bits(key, (*shape, 2), jnp.uint32)


def _promoted(state: State, dtype: Any) -> State:
    def promoted(array: Array) -> Array:
        is_inexact = jnp.issubdtype(array.dtype, jnp.inexact)
        return array.astype(jnp.result_type(array, dtype)) if is_inexact else array

    return jax.tree.map(promoted, state)
