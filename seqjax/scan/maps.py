"""One step of one example, and what tracing it shows about a cell."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqjax.base.errors import listing
from seqjax.cells.cell import Cell, Product, State, Weights

Matrices = dict[str, Float[Array, "in out"]]


def dense(matrices: dict[str, Array]) -> Matrices:
    """A matrix with three axes holds the blocks of a diagonal. In a loop, one product is faster."""
    block_diagonal = jax.scipy.linalg.block_diag
    return {name: m if m.ndim == 2 else block_diagonal(*m) for name, m in matrices.items()}


def blocks(matrix: Array, widths: list[int], axis: int = 0) -> list[Array]:
    """The piece of a matrix that multiplies each part.

    With a backward product for each, XLA can drop the input's when nothing needs that gradient.
    """
    return jnp.split(matrix, np.cumsum(widths)[:-1], axis)


def advance(
    cell: Cell,
    product: Product,
    params: dict,
    state: State,
    x: Array,
    valid: Array | None,
    seed: Array | None,
    dropout_mask: Array | None,
) -> tuple[State, Array]:
    """The next state and the output. `seed` is the data of the step's key.

    The dropout mask scales what enters a product, never the carried state, which it would blow up.
    Where the step is padding (`valid` is false) the state stays and the output is zero.
    """

    def drop(vector: Array) -> Array:
        return vector if dropout_mask is None else vector * dropout_mask[: len(vector)]

    new, output = cell.apply(product, drop, params, state, x, as_key(seed))
    if valid is None:
        return new, output
    return jax.tree.map(lambda a, b: jnp.where(valid, a, b), new, state), jnp.where(
        valid, output, 0
    )


def as_key(seed: Array | None) -> Array | None:
    return None if seed is None else jax.random.wrap_key_data(seed, impl="threefry2x32")


@dataclasses.dataclass(frozen=True)
class Trace:
    features: int
    width: int
    # The matrices that always take the input first, and whether nothing else reads it.
    of_input: tuple[str, ...]
    only_passes_input: bool
    # For each array of the state, whether the step reads it.
    reads_state: tuple[bool, ...]
    reads_key: bool
    # The widest vector that recurrent dropout acts on, or 0.
    dropout_width: int
    closes_over_tracers: bool


def trace(cell: Cell, weights: Weights, features: int) -> Trace:
    """It computes nothing. Raises TypeError if the step does not keep to the interface."""
    takes_input: dict[str, bool] = {}
    dropped, got_input = [0], set[str]()

    def drop(vector: Array) -> Array:
        dropped.append(len(vector))
        return vector

    def step(x: Array, seed: Array, state: State, weights: Weights) -> tuple[State, Array]:
        matrices, params = cell.split(weights)

        def product(name: str, parts: list[Array]) -> Array:
            if name not in matrices:
                raise TypeError(f"There is no matrix {name}, only {listing(matrices)}.")
            *count, rows, columns = matrices[name].shape
            if (given := sum(map(len, parts))) != np.prod([*count, rows]):
                raise TypeError(
                    f"The matrix {name} is {matrices[name].shape}, but gets {given} numbers."
                )
            takes_input[name] = takes_input.get(name, True) and parts[0] is x
            got_input.update([name] if parts[0] is x else [])
            others = parts[parts[0] is x :]
            return jnp.zeros(np.prod([*count, columns]), x.dtype) + sum(
                part.sum() for part in others
            )

        return cell.apply(product, drop, params, state, x, as_key(seed))

    state = jax.eval_shape(
        lambda w: jax.tree.map(lambda s: s[0], cell.initial_state(w, 1)), weights
    )
    given = np.zeros(features, np.float32), np.zeros(2, np.uint32), state, weights
    traced, found = jax.make_jaxpr(step, return_shape=True)(*given)
    if not isinstance(found, tuple) or len(found) != 2 or getattr(found[1], "ndim", 0) != 1:
        raise TypeError("A step must return the next state and one vector, its output.")
    if (after := _shapes(found[0])) != (before := _shapes(state)):
        raise TypeError(f"A step must keep the state's shapes, but it makes {after} of {before}.")
    is_read = _readers(traced.jaxpr)
    x, seed, *others = traced.jaxpr.invars
    keys = [eqn.outvars[0] for eqn in traced.jaxpr.eqns if any(v is seed for v in eqn.invars)]
    return Trace(
        features,
        found[1].shape[0],
        of_input=tuple(name for name in takes_input if takes_input[name]),
        only_passes_input=not is_read(x) and all(takes_input[name] for name in got_input),
        reads_state=tuple(map(is_read, others[: len(jax.tree.leaves(state))])),
        reads_key=any(map(is_read, keys)),
        dropout_width=max(dropped),
        closes_over_tracers=any(isinstance(value, jax.core.Tracer) for value in traced.consts),
    )


def _shapes(state: State) -> Any:
    return jax.tree.map(lambda a: f"{'complex' if a.dtype.kind == 'c' else ''}{a.shape}", state)


def _readers(jaxpr: Any) -> Callable[[Any], bool]:
    read = {id(v) for v in (*jaxpr.outvars, *(v for eqn in jaxpr.eqns for v in eqn.invars))}
    return lambda variable: id(variable) in read
