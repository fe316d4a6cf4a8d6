"""What a matrix makes of the input does not depend on the state, so it can be worked out before the
loop: once for each row of a table, as for tokens, or in one large product for wide inputs."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from seqjax.cells.cell import Cell, Weights
from seqjax.scan.maps import Matrices, Trace, dense, trace
from seqjax.scan.products import matmul

# From here on, one large product saves more than storing its result costs.
_WIDE_INPUT = 256


class Lookup(NamedTuple):
    table: Float[Array, "row feature"]
    ids: Int[Array, "batch time"]
    # `input_products` of the table, if they have been made already.
    products: dict[str, Float[Array, "row out"]] | None = None

    def rows(self) -> Float[Array, "batch time feature"]:
        return jnp.asarray(self.table).at[self.ids].get(mode="promise_in_bounds")


def known_products(
    found: Trace, matrices: Matrices, xs: Float[Array, "batch time feature"] | Lookup
) -> dict[str, Float[Array, "time batch out"]]:
    """x times its rows of each matrix that takes it. Empty where that is no gain."""
    if isinstance(xs, Lookup) and (xs.products or len(xs.table) <= xs.ids.size):
        products = xs.products or _products(found, matrices, xs.table, found.of_input)
        return {name: Lookup(product, xs.ids.T).rows() for name, product in products.items()}
    rows = as_array(xs).swapaxes(0, 1)
    # A matrix that takes nothing else leaves the loop altogether.
    names = [n for n in found.of_input if found.features >= min(_WIDE_INPUT, len(matrices[n]))]
    return {} if rows.shape[0] == 1 else _products(found, matrices, rows, names)


def input_products(cell: Cell, weights: Weights, xs: Float[Array, "*row feature"]) -> dict:
    found = trace(cell, weights, xs.shape[-1])
    return _products(found, dense(cell.split(weights)[0]), xs, found.of_input)


def as_array(xs: Array | Lookup) -> Float[Array, "batch time feature"]:
    return xs.rows() if isinstance(xs, Lookup) else xs


def _products(found: Trace, matrices: Matrices, xs: Array, names: Iterable[str]) -> dict:
    return {name: matmul(xs, matrices[name][: found.features]) for name in names}
