"""The classifiers that read tokens: an embedding, something that pools it, and a dense layer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.table import find_cell
from seqjax.data import buckets
from seqjax.data.ragged import Ragged
from seqjax.draws import Keys, branch
from seqjax.layers import pooling
from seqjax.layers.basic import Dense, Dropout
from seqjax.layers.config import NetworkConfig
from seqjax.layers.feedforward import WordConvolution
from seqjax.layers.recurrent import Recurrent
from seqjax.scan.inputs import Lookup
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.scores import summed_loss
from seqjax.text.embedding import SPREAD, Pretrained, expanded
from seqjax.text.vocabulary import PADDING, UNKNOWN
from seqjax.training.applied import Applied, Skeleton
from seqjax.training.feeding import Bucket, Shared, filled_up

_TOKENS_A_CALL = 1 << 14
# Rows times units. Their products take up to four numbers each.
_MOST_SETTLED = 1 << 24
# Padding that takes as long to train on as another shape takes to compile.
_WORTH_A_SHAPE = 1_000_000


class Batch(NamedTuple):
    # -1 for padding.
    labels: Int[Any, " batch"]
    ids: Int[Any, "batch time"]


class Mean(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rng: np.random.Generator) -> None:
        self.width = config.hidden or features
        self.dense = Dense(features, self.width, rng) if config.hidden else None

    def __call__(self, tokens: Lookup, mask: Array, keys: Keys) -> pooling.Pooled:
        mean = pooling.mean_pool(tokens.rows(), mask)
        return mean if self.dense is None else jax.nn.relu(self.dense(mean))


class Convolution(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rng: np.random.Generator) -> None:
        self.filters = WordConvolution(features, config.hidden or 1, rng)
        self.width = self.filters.width

    def __call__(self, tokens: Lookup, mask: Array, keys: Keys) -> pooling.Pooled:
        return pooling.max_pool(self.filters(tokens.rows() * mask[..., None]), mask)


class Cells(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rng: np.random.Generator) -> None:
        network = NetworkConfig(**{name: getattr(config, name) for name in NetworkConfig.names()})
        self.stack = Recurrent(find_cell(config.model), features, network, rng, drop_last=False)
        self.width = self.stack.width
        self.pool: Any = (
            pooling.AttentionPool(self.width, rng)
            if config.pooling == "attention"
            else {"max": pooling.max_pool, "mean": pooling.mean_pool, "last": None}[config.pooling]
        )

    def __call__(self, tokens: Lookup, mask: Array, keys: Keys) -> pooling.Pooled:
        encoded = self.stack(tokens, keys, mask=mask)
        return encoded.last if self.pool is None else self.pool(encoded.outputs, mask)


class SequenceModel(nnx.Module):
    def __init__(
        self, config: SentimentConfig, rows: int, classes: int, start: Pretrained | None = None
    ) -> None:
        rng, width = np.random.default_rng(config.seed), config.embedding or rows
        table = rng.uniform(-SPREAD, SPREAD, (rows, width)) if config.embedding else np.eye(rows)
        if start:
            table = np.where(start.covered[:, None], start.matrix, table)
        self.table = nnx.Param(table.astype(np.float32))
        encoder: Any = {"mean": Mean, "cnn": Convolution}.get(config.model, Cells)
        self.encoder = encoder(width, config, rng)
        self.head, self.classes = Dense(self.encoder.width, classes, rng), classes
        self.word_dropout = Dropout(config.word_dropout or 0)
        self.embedding_dropout = Dropout(config.embedding_dropout)
        self.dropout = Dropout(config.dropout or 0)

    def __call__(
        self, ids: Int[Array, "batch time"], keys: Keys = None, key: Array | None = None
    ) -> Float[Array, "batch class"]:
        table = self.embedding_dropout(self.table[...][None], key if key is None else key[None])[0]
        kept = self.word_dropout.mask(branch(keys, 0), ids.shape[1:])
        tokens = Lookup(table, ids if kept is None else jnp.where(kept > 0, ids, UNKNOWN))
        pooled = self.encoder(tokens, ids != PADDING, branch(keys, 1))
        return self.head(self.dropout(pooled, branch(keys, 2)))

    def loss(self, shared: Shared, batch: Batch, keys: Array) -> tuple[Array, Array]:
        return summed_loss(self(batch.ids, keys, shared.key), batch.labels)

    def logits(self, params: Any, ids: Ragged, pretrained: np.ndarray | None = None) -> np.ndarray:
        """`pretrained` has vectors for ids past the table too."""
        if pretrained is not None:
            is_table = (param is self.table.get_value() for param in Skeleton.split(self)[1])
            params = [
                expanded(p, pretrained) if yes else p
                for p, yes in zip(params, is_table, strict=True)
            ]
        applied, logits = self._applied(params, len(ids.values)), np.empty((len(ids), self.classes))
        for width, rows in buckets.prediction_groups(ids.lengths, _WORTH_A_SHAPE / 2):
            logits[rows] = applied(ids[rows].padded(width), max(_TOKENS_A_CALL // width, 1))
        return logits

    def _applied(self, params: Any, tokens: int) -> Applied:
        """Where the tokens far outnumber the table's rows, each row is multiplied only once."""
        skeleton, _, rates = Skeleton.split(self)
        model = skeleton.merge(params, rates)
        rows = len(model.table[...])
        fits = rows * model.encoder.width <= _MOST_SETTLED
        if isinstance(model.encoder, Cells) and tokens > 10 * rows and fits:
            model.encoder.stack.settle_on(model.table[...])
        return Applied.of(model, params)

    def buckets(self, ids: Ragged, labels: np.ndarray, config: SentimentConfig) -> list[Bucket]:
        worth, made = _WORTH_A_SHAPE / (config.epochs or 1), []
        for group in buckets.training_groups(ids.lengths, config.batch_size or 1, worth):
            texts, real = filled_up(group.examples)
            local = ids.batches(texts, group.width)
            used = buckets.rows_in_use(local, len(self.table[...]))
            made.append(Bucket(Batch(np.where(real, labels[texts], -1), local), used))
        return made
