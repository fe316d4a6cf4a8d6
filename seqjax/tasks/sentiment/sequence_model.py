"""The classifiers that read tokens: an embedding, something that pools it, and a dense layer."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.data import buckets
from seqjax.data.ragged import Ragged
from seqjax.layers import pooling
from seqjax.layers.dropout import Dropout
from seqjax.layers.feedforward import WordConvolution
from seqjax.layers.linear import drawn, linear
from seqjax.layers.network import make_network
from seqjax.layers.recurrent import Recurrent
from seqjax.layers.variables import Frozen
from seqjax.scan.inputs import Lookup, as_array
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.features import Sequences
from seqjax.tasks.sentiment.loss import summed_loss, with_padding
from seqjax.tasks.task import Input
from seqjax.text.codec import IDS, describe
from seqjax.text.embedding import SPREAD, Pretrained, expanded
from seqjax.text.vocabulary import PADDING, UNKNOWN
from seqjax.training.batches import Batches, Bucket, bucketed
from seqjax.training.inference import Inference
from seqjax.training.weights import Weights, checked, load_weights, weights_of

_TOKENS_A_CALL = 1 << 14
# Rows times units. Their products take up to four numbers each.
_MOST_PRECOMPUTED = 1 << 24
# Padding that takes as long to train on as another shape takes to compile.
_WORTH_A_SHAPE = 1_000_000


class Batch(NamedTuple):
    # -1 for padding.
    labels: Int[Any, "batch *class"]
    ids: Int[Any, "batch time"]


class Mean(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rngs: nnx.Rngs) -> None:
        self.width = config.hidden or features
        self.dense = linear(features, self.width, rngs) if config.hidden else None

    def __call__(self, tokens: Array | Lookup, mask: Array) -> pooling.Pooled:
        mean = pooling.mean_pool(as_array(tokens), mask)
        return mean if self.dense is None else jax.nn.relu(self.dense(mean))


class Convolution(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rngs: nnx.Rngs) -> None:
        self.filters = WordConvolution(features, config.hidden, rngs)
        self.width = self.filters.width

    def __call__(self, tokens: Array | Lookup, mask: Array) -> pooling.Pooled:
        return pooling.max_pool(self.filters(as_array(tokens) * mask[..., None]), mask)


class Cells(nnx.Module):
    def __init__(self, features: int, config: SentimentConfig, rngs: nnx.Rngs) -> None:
        self.stack = make_network(config, features, rngs, drop_last=False)
        self.width = self.stack.width
        self.pool: Any = (
            pooling.AttentionPool(self.width, rngs)
            if config.pooling == "attention"
            else {"max": pooling.max_pool, "mean": pooling.mean_pool, "last": None}[config.pooling]
        )

    def __call__(self, tokens: Array | Lookup, mask: Array) -> pooling.Pooled:
        encoded = self.stack(tokens, mask=mask)
        return encoded.last if self.pool is None else self.pool(encoded.outputs, mask)


class SequenceModel(nnx.Module):
    def __init__(
        self, config: SentimentConfig, rows: int, classes: int, start: Pretrained | None = None
    ) -> None:
        rngs, width = nnx.Rngs(config.seed), config.embedding or rows
        table = drawn(lambda rng: rng.uniform(-SPREAD, SPREAD, (rows, width)), rngs.params())
        table = table if config.embedding else np.eye(rows)
        if start:
            table = np.where(start.covered[:, None], start.matrix, table)
        kind = Frozen if config.freeze or not config.embedding else nnx.Param
        self.table = kind(table.astype(np.float32))
        encoder: Any = {"mean": Mean, "cnn": Convolution}.get(config.model, Cells)
        self.encoder = encoder(width, config, rngs)
        self.head, self.classes = linear(self.encoder.width, classes, rngs), classes
        self.word_dropout = Dropout(config.word_dropout, rngs)
        self.embedding_dropout = Dropout(config.embedding_dropout, rngs)
        self.dropout, self.label_type = Dropout(config.dropout, rngs), config.label_type

    def __call__(self, ids: Int[Array, "batch time"]) -> Float[Array, "batch class"]:
        mask = self.word_dropout.mask(ids.shape)
        tokens = self._embedded(ids if mask is None else jnp.where(mask > 0, ids, UNKNOWN))
        return self.head(self.dropout(self.encoder(tokens, ids != PADDING)))

    def _embedded(self, ids: Array) -> Array | Lookup:
        """A word has one mask in a batch, put on the table or the tokens, whichever is smaller."""
        table = self.table[...]
        is_small = len(table) <= ids.size
        mask = self.embedding_dropout.mask(
            table.shape[1:], rows=jnp.arange(len(table)) if is_small else ids
        )
        if mask is None:
            return Lookup(table, ids)
        return Lookup(table * mask, ids) if is_small else Lookup(table, ids).rows() * mask

    def loss(self, batch: Batch, key: Array, carry: None) -> tuple:
        return summed_loss(self(batch.ids), batch.labels, self.label_type)

    def classifier(self, weights: Weights, sequences: Sequences) -> Callable[[Ragged], np.ndarray]:
        rows = len(sequences.vocabulary)
        inference = functools.cache(functools.partial(self.inference, weights, sequences))

        def logits(ids: Ragged) -> np.ndarray:
            # Where the tokens far outnumber the table's rows, each row is multiplied only once.
            apply, found = (
                inference(len(ids.values) > 10 * rows),
                np.empty((len(ids), self.classes)),
            )
            for width, texts in buckets.prediction_groups(ids.lengths, _WORTH_A_SHAPE / 2):
                found[texts] = apply(ids[texts].padded(width), max(_TOKENS_A_CALL // width, 1))
            return found

        return logits

    def inference(
        self, weights: Weights, sequences: Sequences, precomputed: bool = False
    ) -> Inference:
        weights, model = dict(checked(weights, weights_of(self), "The checkpoint")), nnx.clone(self)
        if sequences.pretrained is not None:
            weights["table"] = expanded(weights["table"], sequences.pretrained)
        load_weights(model, weights)
        fits = len(weights["table"]) * self.encoder.width <= _MOST_PRECOMPUTED
        if precomputed and fits and isinstance(getattr(self.encoder, "stack", None), Recurrent):
            model.encoder.stack.precompute(weights["table"])
        return Inference(model)

    def exported(
        self, sequences: Sequences, length: int
    ) -> tuple[Callable, dict[str, Input], dict]:
        inputs = {"ids": Input((length,), np.int32, IDS)}
        return self, inputs, describe(sequences.tokenizer, sequences.vocabulary)

    def batches(self, ids: Ragged, labels: np.ndarray, config: SentimentConfig) -> Batches:
        rows = len(self.table.get_value())
        # Pretrained words past --vocab_size have no row to train.
        ids = ids.with_values(np.where(ids.values < rows, ids.values, UNKNOWN))

        def bucket(texts: np.ndarray, real: np.ndarray) -> Bucket:
            padded = ids.batches(texts)
            is_sparse = config.sparse_updates and isinstance(self.table, nnx.Param)
            used = buckets.rows_in_use(padded, rows) if is_sparse else None
            return Bucket(Batch(with_padding(labels[texts], real), padded), used)

        worth = _WORTH_A_SHAPE / config.epochs
        return bucketed(
            buckets.training_groups(ids.lengths, config.batch_size, worth), bucket, config
        )
