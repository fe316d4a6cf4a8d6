"""The classifiers. Each looks its inputs up in one table, and pools them into one vector."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.config import is_cell
from seqjax.cells.table import find_cell
from seqjax.data.buckets import prediction_groups
from seqjax.layers import pooling
from seqjax.layers.basic import Dense, Dropout, Keys, branch
from seqjax.layers.config import NetworkConfig
from seqjax.layers.feedforward import WordConvolution
from seqjax.layers.recurrent import Recurrent
from seqjax.scan.lookup import Lookup
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.features import Inputs
from seqjax.text.vocabulary import PADDING, UNKNOWN
from seqjax.training import devices
from seqjax.training.descent import Skeleton

_TOKENS_A_CALL = 1 << 15


class Batch(NamedTuple):
    ids: Int[Array, "batch time"]
    values: Float[Array, "batch time"] | None
    # -1 for padding.
    labels: Int[Array, " batch"] | None = None


class Classifier(nnx.Module):
    def __init__(self, config: SentimentConfig, table: np.ndarray, classes: int) -> None:
        rng, hidden, width = (
            np.random.default_rng([config.seed, 1]),
            config.hidden or 0,
            table.shape[1],
        )
        self.table = nnx.Param(table)
        self.kind = "cell" if is_cell(config.model) else config.model
        self.pooling, self.linear = config.pooling, hidden == 0
        self.word_dropout = Dropout(config.word_dropout or 0)
        self.embedding_dropout = Dropout(config.embedding_dropout)
        self.dropout = Dropout(config.dropout or 0)
        if self.kind == "bow":
            self.bias = nnx.Param(np.zeros((1, width), np.float32))
        elif self.kind == "cnn":
            self.convolution = WordConvolution(width, hidden, rng)
            width = self.convolution.width
        elif self.kind == "cell":
            network = NetworkConfig(**{n: getattr(config, n) for n in NetworkConfig.names()})
            self.cells = Recurrent(find_cell(config.model), width, network, rng, drop_last=False)
            width = self.cells.width
            self.attention = (
                pooling.AttentionPool(width, rng) if self.pooling == "attention" else None
            )
        elif hidden:
            self.dense, width = Dense(width, hidden, rng), hidden
        # A linear bag's table gives the logits themselves.
        self.head = None if self.kind == "bow" and self.linear else Dense(width, classes, rng)

    def __call__(
        self, batch: Batch, keys: Keys = None, key: Any = None
    ) -> Float[Array, "batch class"]:
        ids, table, mask = batch.ids, self.table[...], batch.ids != PADDING
        kept = self.word_dropout.mask(branch(keys, 0), ids.shape[1:])
        if key is not None:
            table = self.embedding_dropout(table[None], key[None])[0]
        if batch.values is not None:
            values = batch.values if kept is None else batch.values * kept
            pooled = (values[..., None] * Lookup(table, ids).rows()).sum(1) + self.bias[...]
            pooled = pooled if self.linear else jax.nn.relu(pooled)
        else:
            ids = ids if kept is None else jnp.where(kept > 0, ids, UNKNOWN)
            pooled = self._pooled(Lookup(table, ids), mask, branch(keys, 1))
        return pooled if self.head is None else self.head(self.dropout(pooled, branch(keys, 2)))

    def loss(self, key: Array, batch: Batch, keys: Array) -> tuple[Array, Array]:
        assert batch.labels is not None
        real, logits = batch.labels >= 0, self(batch, keys, key)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels * real)
        return (losses * real).sum(), real.sum(dtype=jnp.float32)

    def _pooled(self, tokens: Lookup, mask: Array, keys: Keys) -> Array:
        if self.kind == "mean":
            mean = pooling.mean_pool(tokens.rows(), mask)
            return mean if self.linear else jax.nn.relu(self.dense(mean))
        if self.kind == "cnn":
            return pooling.max_pool(self.convolution(tokens.rows() * mask[..., None]), mask)
        encoded = self.cells(tokens, keys, mask=mask)
        if self.pooling == "last":
            return encoded.last
        pools = {"max": pooling.max_pool, "mean": pooling.mean_pool, "attention": self.attention}
        return pools[self.pooling](encoded.outputs, mask)  # type: ignore[misc]


def table_width(config: SentimentConfig, rows: int, classes: int) -> int:
    return (config.hidden or classes) if config.model == "bow" else config.embedding or rows


@dataclasses.dataclass(frozen=True)
class _Apply:
    """Hashable, so that models of one shape share a compilation."""

    skeleton: Skeleton

    def __call__(self, weights: tuple, batch: Batch) -> Array:
        return self.skeleton.merge(*weights)(batch)


def logits_of(model: Classifier, params: Any, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    skeleton, _, rates = Skeleton.split(model)
    weights, found = devices.replicate((params, rates)), {}
    # Padding costs a bag next to nothing, so it makes do with fewer shapes.
    ladder = (32, 2) if inputs.values is None else (512, 4)
    for width, members in prediction_groups(inputs.ids.lengths[rows], *ladder):
        batch, size = padded(inputs, rows[members], width), max(_TOKENS_A_CALL // width, 1)
        size *= 1 if inputs.values is None else 8
        found[width] = members, devices.map_batches(_Apply(skeleton), weights, batch, size)
    places, logits = map(np.concatenate, zip(*found.values(), strict=True))
    return logits[np.argsort(places)]


def padded(inputs: Inputs, rows: np.ndarray, width: int) -> Batch:
    arrays: Any = (None if part is None else part[rows].padded(width) for part in inputs)
    return Batch(*arrays)
