"""Checks that a new cell keeps the promises on which the fast path rests."""

import functools
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.base.errors import UserError
from seqjax.cells.cell import Cell, State, Weights
from seqjax.scan.loop import Implementation, scan

# All different, so that a mixed-up axis cannot pass.
_BATCH, _STEPS, _FEATURES, _HIDDEN = 2, 5, 3, 4


def check_shapes(cell: Cell, name: str = "The cell") -> None:
    """Raises UserError if the step does not trace. It computes nothing, so it is quick."""
    try:
        weights = cell.initial_weights(_FEATURES, _HIDDEN, np.random.default_rng(0))
        jax.eval_shape(
            functools.partial(scan, cell), weights, np.zeros((_BATCH, _STEPS, _FEATURES), "f")
        )
    except Exception as error:  # A user's code may raise anything.
        raise UserError(f"{name} does not run: {type(error).__name__}: {error}") from error


def check_cell(cell: Cell) -> None:
    """Raises UserError unless the cell's shapes, gradients and masking are right.

    Both implementations of the scan are compared with a plain Python loop over the unpadded
    sequences, in both directions, on outputs and on gradients.
    """
    check_shapes(cell)
    rng = np.random.default_rng(0)
    initial = cell.initial_weights(_FEATURES, _HIDDEN, rng)
    weights = jax.tree.map(lambda w: w + rng.normal(0, 0.3, w.shape).astype("f"), initial)
    xs = rng.standard_normal((_BATCH, _STEPS, _FEATURES), np.float32)
    mask = np.arange(_STEPS) < np.array([[_STEPS], [_STEPS - 2]])

    def results(implementation: Implementation | None, reverse: bool) -> list[Array]:
        def loss(weights: Weights, xs: Array) -> tuple[Any, Any]:
            if implementation:
                scanned = scan(
                    cell,
                    weights,
                    xs,
                    mask=jnp.asarray(mask),
                    reverse=reverse,
                    implementation=implementation,
                )
            else:
                scanned = plain_loop(cell, weights, xs, mask, reverse)
            return sum(jnp.sin(part).sum() for part in jax.tree.leaves(scanned)), scanned

        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(weights, xs))

    for reverse in (False, True):
        expected = results(None, reverse)
        if not all(np.isfinite(part).all() for part in expected):
            raise UserError(
                "The cell gives NaN or infinite outputs or gradients on ordinary inputs."
            )
        for implementation in ("narrow", "wide"):
            pairs = zip(results(implementation, reverse), expected, strict=True)
            if not all(np.allclose(found, wanted, rtol=1e-3, atol=1e-4) for found, wanted in pairs):
                raise UserError(
                    "With padding, the cell's outputs or gradients differ from a plain loop's. "
                    "A step must be pure, and have a finite gradient where its input is zero."
                )


def plain_loop(
    cell: Cell,
    weights: Weights,
    xs: Any,
    mask: np.ndarray,
    reverse: bool = False,
    dropout_mask: Any = None,
) -> tuple[Array, State]:
    """What `scan` means, one example and one step at a time."""

    def apply(name: str, reads: str, example: int, *arguments: Array) -> Array:
        parts = dict(zip(reads, arguments, strict=True))
        if dropout_mask is not None and "h" in parts:
            parts["h"] = parts["h"] * dropout_mask[example]
        return weights[name]["bias"] + sum(parts[part] @ weights[name][part] for part in parts)

    name, first = cell.maps[0]
    hidden = len(weights[name]["bias"]) // len(first.biases)
    outputs, finals = jnp.zeros((*mask.shape, hidden)), []
    for example, valid in enumerate(mask):
        maps = {name: functools.partial(apply, name, a.reads, example) for name, a in cell.maps}
        state = tuple(part[0] for part in cell.initial_state(1, hidden))
        for time in np.flatnonzero(valid)[:: -1 if reverse else 1]:
            state = cell.step(SimpleNamespace(**maps), state, xs[example, time])
            outputs = outputs.at[example, time].set(state[cell.output])
        finals.append(state)
    return outputs, tuple(map(jnp.stack, zip(*finals, strict=True)))
