"""word2vec's loss and gradient for a block of neighbouring words, as dense products.

One product scores every centre against every word of the block and a few noise words that the
centres share. A matrix of weights then keeps the pairs that word2vec would use, each by the chance
that its random window holds it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.parts import sigmoid
from seqjax.scan.products import transposed

CENTRES = 16
# A place holds twice its word's row, plus 1 if a line starts there. This is padding: it is
# odd, so no window reaches across it.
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
        words, near = jnp.maximum(block, 0) // 2, self.nearness(block)
        centres = words[self.window : -self.window]
        if not self.cbow:
            hidden = _rows(tables[0], centres)
            loss, d_hidden, load, *changes = self._predict(hidden, tables[1], words, near, noise)
            return (loss, near.sum()), (Change(centres, d_hidden, load), *changes)
        contexts = near.sum(1)
        mix, wanted = near / jnp.maximum(contexts, 1e-6)[:, None], (contexts > 0).astype(float)
        hidden = mix @ _rows(tables[0], words)
        loss, d_hidden, load, *changes = self._predict(hidden, tables[1], centres, wanted, noise)
        inputs = Change(words, transposed(mix) @ d_hidden, (mix * load[:, None]).sum(0))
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
        loss, gradient, load = _logistic((hidden * outputs).sum(1, keepdims=True), terms, True)
        more, d_hidden, others, change = _all_pairs(hidden, table, noise, unwanted, False)
        own = Change(targets, gradient * hidden, load[:, 0])
        return (
            jnp.hstack([loss, more]),
            d_hidden + gradient * outputs,
            own.load + others,
            own,
            change,
        )

    def nearness(self, block: Array) -> Float[Array, "centre place"]:
        distance = abs(np.arange(CENTRES)[:, None] + self.window - np.arange(len(block)))
        band = np.where(distance > 0, np.maximum(self.window + 1 - distance, 0) / self.window, 0)
        lines = jnp.cumsum(block % 2)
        return band.astype("f") * (lines[self.window : -self.window, None] == lines[None])


class Word2Vec(nnx.Module):
    """The two tables, and the loss for optimizers other than the fast SGD."""

    def __init__(self, objective: Objective, words: int, width: int, seed: int) -> None:
        inputs = (np.random.default_rng(seed).random((words, width), np.float32) * 2 - 1) / width
        self.inputs, self.outputs = nnx.Param(inputs), nnx.Param(np.zeros_like(inputs))
        self.objective = nnx.static(objective)

    def loss(self, batch: tuple[Array, Array], key: Array, carry: None) -> tuple:
        places, noise_table = batch
        blocks = places.reshape(-1, CENTRES + 2 * self.objective.window)
        noise = jax.random.choice(key, noise_table, (len(blocks), self.objective.shared_noise))
        losses, terms = self.losses((blocks, noise))
        return losses.sum(), terms.sum(), carry

    def losses(self, batch: tuple[Array, Array]) -> tuple[Array, Array]:
        """Of each block, with its noise words: the loss, and the number of terms in it."""
        tables = self.inputs[...], self.outputs[...]
        (losses, terms), _ = jax.vmap(self.objective.__call__, (None, 0, 0))(tables, *batch)
        return losses.sum((1, 2)), terms


def _all_pairs(hidden: Array, table: Array, targets: Array, weights: Array, truth: Any) -> tuple:
    outputs = _rows(table, targets)
    return _gradients(hidden, outputs, targets, *_logistic(hidden @ outputs.T, weights, truth))


def _softmax(hidden: Array, table: Array, targets: Array, weights: Array) -> tuple:
    wanted = jnp.zeros((len(hidden), len(table))).at[:, targets].add(weights)
    scores = hidden @ table.T
    nll = -jax.nn.log_softmax(scores)
    gradient = wanted.sum(1, keepdims=True) * jnp.exp(-nll) - wanted
    terms = wanted * nll, gradient, _load(gradient, scores)
    return _gradients(hidden, table, jnp.arange(len(table)), *terms)


def _gradients(
    hidden: Array, outputs: Array, targets: Array, loss: Array, gradient: Array, load: Array
) -> tuple:
    return (
        loss,
        gradient @ outputs,
        load.sum(1),
        Change(targets, transposed(gradient) @ hidden, load.sum(0)),
    )


def _logistic(scores: Array, weights: Array, truth: Any) -> tuple[Array, Array, Array]:
    loss = weights * jax.nn.softplus(jnp.where(truth, -scores, scores))
    gradient = weights * (sigmoid(scores) - truth)
    return loss, gradient, _load(gradient, scores)


def _load(gradient: Array, scores: Array) -> Array:
    """A cheap stand-in for curvature, which grows with the error and with the vectors' length."""
    return abs(gradient) * (1 + abs(scores))


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds")
