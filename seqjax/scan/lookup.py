"""Inputs that are rows of a table, as tokens are.

What a map makes of a token does not depend on the state, so it is worked out once for each row
and not at every step. The loop then runs a derived cell, whose input is those products.
"""

import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from seqjax.cells.cell import Affine, Cell, State, Weights
from seqjax.scan.precision import matmul


class Lookup(NamedTuple):
    table: Float[Array, "row feature"]
    ids: Int[Array, "batch time"]

    def rows(self) -> Float[Array, "batch time feature"]:
        return self.table.at[self.ids].get(mode="promise_in_bounds")


def projected(cell: Cell, weights: Weights, lookup: Lookup) -> tuple[Cell, Weights, Array]:
    """A cell, weights and inputs that give what these would, for less work where possible."""
    if len(lookup.table) > lookup.ids.size or not _only_passes_its_input(cell):
        return cell, weights, lookup.rows()
    readers = [(weights[name], affine) for name, affine in cell.maps if "x" in affine.reads]
    matrix = jnp.hstack([parts["x"] for parts, _ in readers])
    # A map that also reads the state adds its own bias.
    bias = jnp.hstack([parts["bias"] * (affine.reads == "x") for parts, affine in readers])
    return (
        _derived(cell),
        weights,
        Lookup(matmul(lookup.table, matrix) + bias[None], lookup.ids).rows(),
    )


@functools.cache
def _derived(cell: Cell) -> Cell:
    blocks = {name: len(affine.biases) for name, affine in cell.maps if "x" in affine.reads}

    def step(maps: Any, state: State, products: Array) -> State:
        cuts = np.cumsum(list(blocks.values()))[:-1] * len(state[0])
        known = dict(zip(blocks, jnp.split(products, cuts), strict=True))

        def bound(name: str) -> Callable:
            if name not in known:
                return getattr(maps, name)
            return lambda x, *h: known[name] + getattr(maps, name)(*h) if h else known[name]

        names = SimpleNamespace(**{name: bound(name) for name, _ in cell.maps})
        return cell.step(names, state, products)

    rest = [(name, Affine("h", a.biases)) for name, a in cell.maps if "h" in a.reads]
    return dataclasses.replace(cell, step=step, maps=tuple(rest))


@functools.cache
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
