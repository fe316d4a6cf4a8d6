"""Binds a cell's declared maps to weights, for one step of one example."""

import functools
from collections.abc import Callable
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqjax.cells.cell import Cell, State, Weights

Packed = dict[str, Float[Array, "in out"]]
Product = Callable[[str, list[Array]], Array]


def pack(cell: Cell, weights: Weights, with_input: bool = True) -> Packed:
    """Each map as one matrix [W_x; W_h; b], so that it costs one product a step."""
    parts = ("x", "h", "bias") if with_input else ("h", "bias")
    return {
        name: jnp.vstack([weights[name][part] for part in parts if part in weights[name]])
        for name, _ in cell.maps
    }


def joined(parts: list[Array]) -> Array:
    """[x, h, 1]: what a packed matrix multiplies."""
    return jnp.concatenate([*parts, jnp.ones(1, parts[0].dtype)])


def blocks(matrix: Array, widths: list[int], axis: int = 0) -> list[Array]:
    """The piece of a packed matrix that multiplies each part.

    With a backward product for each, XLA can drop the input's when nothing needs that gradient.
    """
    return jnp.split(matrix, np.cumsum(widths), axis)[:-1]


def advance(
    cell: Cell,
    product: Product,
    state: State,
    x: Array,
    valid: Array | None,
    dropout_mask: Array | None,
) -> tuple[State, Array]:
    """The next state and the output.

    The dropout mask scales what enters a map, never the carried state, which it would blow up.
    Where the step is padding (`valid` is false) the state stays and the output is zero.
    """
    called = []

    def apply(name: str, reads: str, *arguments: Array) -> Array:
        if len(arguments) != len(reads):
            raise TypeError(f"The map {name} reads {reads!r}, so it takes {len(reads)} arguments.")
        called.append(name)
        parts = list(arguments)
        if dropout_mask is not None and "h" in reads:
            parts[-1] = parts[-1] * dropout_mask
        return product(name, parts)

    maps = {name: functools.partial(apply, name, affine.reads) for name, affine in cell.maps}
    new = cell.step(SimpleNamespace(**maps), state, x)
    if sorted(called) != sorted(maps):
        raise TypeError(f"A step must call each of its maps once, but it called {called}.")
    if not isinstance(new, tuple) or [s.shape for s in new] != [s.shape for s in state]:
        raise TypeError(f"A step must return a tuple of {len(state)} vectors as wide as the state.")
    if valid is None:
        return new, new[cell.output]
    kept = tuple(jnp.where(valid, after, before) for after, before in zip(new, state, strict=True))
    return kept, jnp.where(valid, new[cell.output], 0)
