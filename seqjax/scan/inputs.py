"""What a map makes of its input does not depend on the state, so it can be worked out before the
loop: once for each row of a table, as for tokens, or in one large product for wide inputs."""

import functools
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from seqjax.cells.cell import Affine, Cell, State, Weights
from seqjax.scan.products import matmul

# From here on, one large product saves more than storing its result costs.
_WIDE_INPUT = 256


class Lookup(NamedTuple):
    table: Float[Array, "row feature"]
    ids: Int[Array, "batch time"]
    # `input_products` of the table, if they have been made already.
    products: dict[str, Float[Array, "row out"]] | None = None

    def rows(self) -> Float[Array, "batch time feature"]:
        return self.table.at[self.ids].get(mode="promise_in_bounds")


def known_products(
    cell: Cell, weights: Weights, xs: Float[Array, "batch time feature"] | Lookup
) -> dict[str, Float[Array, "time batch out"]]:
    """x times its matrix, for each map that reads x. Empty where that is no gain."""
    if isinstance(xs, Lookup) and (xs.products or len(xs.table) <= xs.ids.size):
        products = xs.products or input_products(cell, weights, xs.table)
        return {name: Lookup(product, xs.ids.T).rows() for name, product in products.items()}
    rows = as_array(xs).swapaxes(0, 1)
    if rows.shape[0] == 1 or rows.shape[2] < _WIDE_INPUT:
        return {}
    return input_products(cell, weights, rows)


def input_products(cell: Cell, weights: Weights, xs: Float[Array, "*row feature"]) -> dict:
    """Empty for a cell that does more with x than hand it to its maps."""
    if not _only_passes_its_input(cell):
        return {}
    return {name: matmul(xs, parts["x"]) for name, parts in weights.items() if "x" in parts}


def as_array(xs: Array | Lookup) -> Float[Array, "batch time feature"]:
    return xs.rows() if isinstance(xs, Lookup) else xs


def _only_passes_its_input(cell: Cell) -> bool:
    """Whether the step does nothing with x but hand it, as it is, to the maps that read it."""
    untouched = []

    def step(x: Array, state: State) -> State:
        def apply(affine: Affine, *arguments: Array) -> Array:
            if "x" in affine.reads:
                untouched.append(arguments[0] is x)
                arguments = arguments[1:]
            return jnp.tile(sum(arguments, state[0]), len(affine.biases))

        maps = {name: functools.partial(apply, affine) for name, affine in cell.maps}
        return cell.step(SimpleNamespace(**maps), state, x)

    vector = jax.ShapeDtypeStruct((2,), jnp.float32)
    traced = jax.make_jaxpr(step)(vector, (vector,) * len(cell.initial)).jaxpr
    read = [*traced.outvars, *(variable for eqn in traced.eqns for variable in eqn.invars)]
    return bool(untouched) and all(untouched) and not any(v is traced.invars[0] for v in read)
