"""Runs any cell over a batch of sequences."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State, Weights
from seqjax.scan.inputs import Lookup, as_array, known_products
from seqjax.scan.maps import advance, joined, pack
from seqjax.scan.narrow import scan_narrow
from seqjax.scan.products import is_reduced, on_cpu
from seqjax.scan.wide import scan_wide

Implementation = Literal["narrow", "wide"]


def choose_implementation(batch: int, features: int, hidden: int) -> Implementation:
    """The faster one for one device's share of a batch. Both give the same numbers."""
    if jax.export.is_symbolic_dim(batch) or not on_cpu() or is_reduced():
        return "wide"
    return "narrow" if features + hidden <= 64 <= batch else "wide"


def scan(
    cell: Cell,
    weights: Weights,
    xs: Float[Array, "batch time feature"] | Lookup,
    state: State | None = None,
    *,
    mask: Bool[Array, "batch time"] | None = None,
    reverse: bool = False,
    dropout_mask: Float[Array, "batch hidden"] | None = None,
    implementation: Implementation | None = None,
) -> tuple[Float[Array, "batch time hidden"], State]:
    """The output at every step, and the final state.

    Steps where `mask` is false are skipped and output zero. With `reverse` the sequence is read
    from its end, and each output stays at its input's place. `dropout_mask` is for recurrent
    dropout, and already scaled.
    """
    name, affine = cell.maps[0]
    hidden = len(weights[name]["bias"]) // len(affine.biases)
    if mask is not None and not isinstance(xs, Lookup):
        # A NaN in the padding would pass through `where` into the gradient.
        xs = jnp.where(mask[..., None], xs, 0)
    steps, valid = as_array(xs).swapaxes(0, 1), None if mask is None else mask.T
    _, batch, features = steps.shape
    dtype = jnp.result_type(steps, weights[name]["bias"], *state or ())
    state = tuple(part.astype(dtype) for part in state or cell.initial_state(batch, hidden))
    implementation = implementation or choose_implementation(batch, features, hidden)
    # The wide scan has a derivative of its own, which could not see closed-over values.
    if implementation == "narrow" or _closes_over_tracers(cell, weights, steps, state):
        state, outputs = scan_narrow(
            cell, reverse, pack(cell, weights), state, steps, valid, dropout_mask
        )
    else:
        known = known_products(cell, weights, xs)
        packed, steps = pack(cell, weights, not known), steps[..., :0] if known else steps
        state, outputs = scan_wide(cell, reverse, packed, state, steps, valid, dropout_mask, known)
    return outputs.swapaxes(0, 1), state


def _closes_over_tracers(cell: Cell, weights: Weights, steps: Array, state: State) -> bool:
    traced = jax.make_jaxpr(lambda *given: step(cell, *given))(weights, steps[0], state)
    return any(isinstance(constant, jax.core.Tracer) for constant in traced.consts)


def step(
    cell: Cell,
    weights: Weights,
    x: Float[Array, "batch feature"],
    state: State,
    dropout_mask: Float[Array, "batch hidden"] | None = None,
) -> tuple[Float[Array, "batch hidden"], State]:
    """One step, for a decoder whose next input depends on this output."""
    packed = pack(cell, weights)
    one = functools.partial(advance, cell, lambda name, parts: joined(parts) @ packed[name])
    state, output = jax.vmap(one)(state, x, None, dropout_mask)
    return output, state
