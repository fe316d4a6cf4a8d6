"""word2vec's loss and gradient for a block of neighbouring words, as dense products.

One product scores every centre against every word of the block and a few noise words that the
centres share. A matrix of weights then keeps the pairs that word2vec would use, each by the chance
that its random window holds it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from seqjax.cells.classic import sigmoid
from seqjax.scan.products import transposed

CENTRES = 16
# A place holds twice its word's row, plus 1 if a line starts there. So padding is lines of its own.
NOTHING = -1


class Change(NamedTuple):
    """For some rows of a table: their gradient, and how hard their pairs pull on them."""

    rows: Int[Array, " row"]
    gradient: Float[Array, "row width"]
    load: Float[Array, " row"]


class Objective(NamedTuple):
    cbow: bool
    window: int
    # 0 for the full softmax.
    negatives: int

    @property
    def shared_noise(self) -> int:
        return self.negatives and 1 + 3 * self.negatives

    @property
    def input_gain(self) -> float:
        """word2vec gives each context word of CBOW the whole error, not its share of the mean, and
        so learns the inputs faster than the gradient would. Half of that factor does best."""
        return (self.window + 1) / 2 if self.cbow else 1

    def __call__(
        self, tables: tuple[Array, Array], block: Int[Array, " place"], noise: Int[Array, " noise"]
    ) -> tuple[tuple[Array, Array], tuple[Change, ...]]:
        """Each pair's loss and the number of terms, and the changes: the first to the inputs."""
        words, near = jnp.maximum(block, 0) // 2, self._nearness(block)
        centres = words[self.window : -self.window]
        if not self.cbow:
            hidden = _rows(tables[0], centres)
            loss, back, load, *changes = self._predict(hidden, tables[1], words, near, noise)
            return (loss, near.sum()), (Change(centres, back, load), *changes)
        contexts = near.sum(1)
        mix, wanted = near / jnp.maximum(contexts, 1e-6)[:, None], (contexts > 0).astype(float)
        hidden = mix @ _rows(tables[0], words)
        loss, back, load, *changes = self._predict(hidden, tables[1], centres, wanted, noise)
        inputs = Change(words, transposed(mix) @ back, (mix * load[:, None]).sum(0))
        return (loss, wanted.sum()), (inputs, *changes)

    def _predict(
        self, hidden: Array, table: Array, targets: Array, weights: Array, noise: Array
    ) -> tuple:
        """The loss, its gradient and load for `hidden`, and the changes to the output table.

        `weights` has a row for each centre, or one number, which is for its own target alone.
        """
        if not self.negatives:
            return _softmax(
                hidden, table, targets, jnp.diag(weights) if weights.ndim == 1 else weights
            )
        terms = weights[:, None] if weights.ndim == 1 else weights.sum(1, keepdims=True)
        unwanted = jnp.tile(terms * self.negatives / len(noise), (1, len(noise)))
        if weights.ndim == 2:
            truth = (np.arange(len(targets) + len(noise)) < len(targets))[None]
            both = jnp.concatenate([targets, noise])
            return _all_pairs(hidden, table, both, jnp.hstack([weights, unwanted]), truth)
        outputs = _rows(table, targets)
        loss, slope, load = _logistic((hidden * outputs).sum(1, keepdims=True), terms, True)
        more, back, others, change = _all_pairs(hidden, table, noise, unwanted, False)
        own = Change(targets, slope * hidden, load[:, 0])
        return jnp.hstack([loss, more]), back + slope * outputs, own.load + others, own, change

    def _nearness(self, block: Array) -> Float[Array, "centre place"]:
        distance = abs(np.arange(CENTRES)[:, None] + self.window - np.arange(len(block)))
        band = np.where(distance > 0, np.maximum(self.window + 1 - distance, 0) / self.window, 0)
        lines = jnp.cumsum(block % 2)
        return band.astype("f") * (lines[self.window : -self.window, None] == lines[None])


def _all_pairs(hidden: Array, table: Array, targets: Array, weights: Array, truth: Any) -> tuple:
    outputs = _rows(table, targets)
    return _both_ways(hidden, outputs, targets, *_logistic(hidden @ outputs.T, weights, truth))


def _softmax(hidden: Array, table: Array, targets: Array, weights: Array) -> tuple:
    wanted = jnp.zeros((len(hidden), len(table))).at[:, targets].add(weights)
    scores = hidden @ table.T
    surprise = -jax.nn.log_softmax(scores)
    slope = wanted.sum(1, keepdims=True) * jnp.exp(-surprise) - wanted
    terms = wanted * surprise, slope, _load(slope, scores)
    return _both_ways(hidden, table, jnp.arange(len(table)), *terms)


def _both_ways(
    hidden: Array, outputs: Array, targets: Array, loss: Array, slope: Array, load: Array
) -> tuple:
    return (
        loss,
        slope @ outputs,
        load.sum(1),
        Change(targets, transposed(slope) @ hidden, load.sum(0)),
    )


def _logistic(scores: Array, weights: Array, truth: Any) -> tuple[Array, Array, Array]:
    loss = weights * jax.nn.softplus(jnp.where(truth, -scores, scores))
    slope = weights * (sigmoid(scores) - truth)
    return loss, slope, _load(slope, scores)


def _load(slope: Array, scores: Array) -> Array:
    """A cheap stand-in for curvature, which grows with the error and with the vectors' length."""
    return abs(slope) * (1 + abs(scores))


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds")
