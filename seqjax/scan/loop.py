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
from seqjax.scan.products import is_reduced
from seqjax.scan.wide import scan_wide

Way = Literal["narrow", "wide"]


def choose_way(batch: int, features: int, hidden: int, platform: str) -> Way:
    """The faster way for one device's share of a batch. Both give the same numbers."""
    narrow = platform == "cpu" and features + hidden <= 64 <= batch and not is_reduced()
    return "narrow" if narrow else "wide"


def scan(
    cell: Cell,
    weights: Weights,
    xs: Float[Array, "batch time feature"] | Lookup,
    state: State | None = None,
    *,
    mask: Bool[Array, "batch time"] | None = None,
    reverse: bool = False,
    keep: Float[Array, "batch hidden"] | None = None,
    way: Way | None = None,
) -> tuple[Float[Array, "batch time hidden"], State]:
    """The output at every step, and the final state.

    Steps where `mask` is false are skipped and output zero. With `reverse` the sequence is read
    from its end, and each output stays at its input's place. `keep` is the recurrent dropout
    mask, already scaled. Forward-mode differentiation needs `way="narrow"`.
    """
    name, affine = cell.maps[0]
    hidden = len(weights[name]["bias"]) // len(affine.biases)
    if mask is not None and not isinstance(xs, Lookup):
        # A NaN in the padding would pass through `where` into the gradient.
        xs = jnp.where(mask[..., None], xs, 0)
    steps, valid = as_array(xs).swapaxes(0, 1), None if mask is None else mask.T
    _, batch, features = steps.shape
    if state is None:
        state = cell.initial_state(batch, hidden)
    if (way or choose_way(batch, features, hidden, jax.default_backend())) == "narrow":
        state, outputs = scan_narrow(cell, reverse, pack(cell, weights), state, steps, valid, keep)
    else:
        known = known_products(cell, weights, xs)
        packed, steps = pack(cell, weights, not known), steps[..., :0] if known else steps
        state, outputs = scan_wide(cell, reverse, packed, state, steps, valid, keep, known)
    return outputs.swapaxes(0, 1), state


def step(
    cell: Cell,
    weights: Weights,
    x: Float[Array, "batch feature"],
    state: State,
    keep: Float[Array, "batch hidden"] | None = None,
) -> tuple[Float[Array, "batch hidden"], State]:
    """One step, for a decoder whose next input depends on this output."""
    packed = pack(cell, weights)
    one = functools.partial(advance, cell, lambda name, parts: joined(parts) @ packed[name])
    state, output = jax.vmap(one)(state, x, None, keep)
    return output, state
