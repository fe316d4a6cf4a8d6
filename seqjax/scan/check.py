"""Checks that a new cell keeps the promises on which the fast paths rest."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.base.errors import UserError
from seqjax.cells.cell import Cell, State, Weights
from seqjax.scan.loop import scan
from seqjax.scan.maps import dense, trace

_MASK = np.array([[1, 1, 1], [1, 0, 1]], bool)


@contextmanager
def explaining_faults(features: int, hidden: int, how: str = "") -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # A user's code may raise anything.
        raise UserError(
            f"The cell does not run{how} with {features} features and {hidden} units: "
            f"{type(error).__name__}: {str(error)[:300]}"
        ) from error


@functools.cache
def check_cell(cell: Cell, features: int = 12, hidden: int = 16) -> None:
    """Raises UserError unless the cell's shapes, gradients and masking are right at these widths.

    The scan is compared with a plain Python loop over the unpadded sequences.
    """
    rng = np.random.default_rng(0)
    xs = rng.standard_normal((*_MASK.shape, features), np.float32)
    with explaining_faults(features, hidden):
        weights = cell.initial_weights(features, hidden, rng)
        trace(cell, weights, features)
        expected = _results(functools.partial(plain_loop, cell), weights, xs)
    if not all(np.isfinite(np.asarray(part)).all() for part in expected):
        raise UserError("The cell gives NaN or infinite outputs or gradients on ordinary inputs.")
    as_linear = " as a linear one, whose state may only go to its recurrence," * cell.linear
    with explaining_faults(features, hidden, as_linear):
        found = _results(functools.partial(scan, cell), weights, xs)
    errors = [
        np.linalg.norm(a - b) - 0.01 * np.linalg.norm(b)
        for a, b in zip(found, expected, strict=True)
    ]
    if not np.max(errors) <= 1e-4:
        raise UserError(
            "The cell's outputs or gradients differ from a plain loop's. A step must be pure, and "
            "a linear one must return the state that its recurrence gave."
        )


def _results(run: Callable, weights: Weights, xs: np.ndarray) -> list[Array]:
    def loss(weights: Weights, xs: Array) -> tuple[Any, Any]:
        scanned = run(weights, xs, mask=_MASK)
        return sum(jnp.sin(jnp.real(part)).sum() for part in jax.tree.leaves(scanned)), scanned

    with jax.default_matmul_precision("highest"):
        gradient = jax.grad(loss, (0, 1), has_aux=True, allow_int=True)
        found = jax.jit(gradient, compiler_options={"xla_backend_optimization_level": 0})(
            weights, xs
        )
    return [part for part in jax.tree.leaves(found) if jnp.issubdtype(part.dtype, jnp.inexact)]


def plain_loop(
    cell: Cell,
    weights: Weights,
    xs: Any,
    mask: np.ndarray,
    reverse: bool = False,
    dropout_mask: Any = None,
) -> tuple[Array, State]:
    """What `scan` means, one example and one step at a time."""
    matrices, params = cell.split(weights)
    matrices, outputs, finals = dense(matrices), {}, []

    def product(name: str, parts: list[Array]) -> Array:
        return jnp.concatenate(parts) @ matrices[name]

    for example, valid in enumerate(mask):
        state = jax.tree.map(lambda array: array[0], cell.initial_state(weights, 1))
        kept = None if dropout_mask is None else dropout_mask[example]

        def drop(vector: Array, kept: Any = kept) -> Array:
            return vector if kept is None else vector * kept[: len(vector)]

        for time in np.flatnonzero(valid)[:: -1 if reverse else 1]:
            state, output = cell.apply(product, drop, params, state, xs[example, time], None)
            outputs[example, time] = output
        finals.append(state)
    stacked = jnp.stack([outputs.get(place, 0 * output) for place in np.ndindex(mask.shape)])
    return stacked.reshape(*mask.shape, -1), jax.tree.map(lambda *each: jnp.stack(each), *finals)
