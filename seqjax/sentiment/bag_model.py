"""A classifier of bags of n-grams: a sparse product, then a dense layer or nothing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.data import buckets
from seqjax.data.blocks import in_blocks
from seqjax.draws import Keys
from seqjax.layers.basic import Dense, Dropout
from seqjax.scan.inputs import Lookup
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.features import Features
from seqjax.sentiment.scores import summed_loss
from seqjax.training import devices
from seqjax.training.applied import Applied
from seqjax.training.feeding import Bucket, Shared, filled_up

_TEXTS_A_CALL, _ENTRIES_A_BLOCK = 4096, 1 << 19


class Batch(NamedTuple):
    """The entries of a device's texts lie end to end, so that short texts need no padding."""

    # -1 for padding.
    labels: Int[Any, " batch"]
    ids: Int[Any, "device entry"]
    values: Float[Any, "device entry"]
    texts: Int[Any, "device entry"]


class BagModel(nnx.Module):
    def __init__(self, config: SentimentConfig, rows: int, classes: int, start: Any = None) -> None:
        rng, width = np.random.default_rng(config.seed), config.hidden or classes
        scale = 0.05 * bool(config.hidden)
        self.table = nnx.Param(rng.uniform(-scale, scale, (rows, width)).astype(np.float32))
        self.bias = nnx.Param(np.zeros(width, np.float32))
        self.head = Dense(width, classes, rng) if config.hidden else None
        self.word_dropout = Dropout(config.word_dropout or 0)
        self.dropout = Dropout(config.dropout or 0)

    def __call__(self, sums: Float[Array, "batch width"], keys: Keys = None) -> Array:
        sums += self.bias[...][None]
        return sums if self.head is None else self.head(self.dropout(jax.nn.relu(sums), keys))

    def loss(self, shared: Shared, batch: Batch, keys: Array) -> tuple[Array, Array]:
        kept = self.word_dropout.mask(shared.key[None], (len(self.table[...]), 1))
        table = self.table[...] if kept is None else self.table[...] * kept[0]
        entries = (batch.values[..., None] * Lookup(table, batch.ids.astype(int)).rows())[0]
        sums = jnp.zeros((len(keys), table.shape[1]))
        sums = sums.at[batch.texts[0].astype(int)].add(entries, mode="promise_in_bounds")
        return summed_loss(self(sums, keys), batch.labels)

    def logits(self, params: Any, features: Features, pretrained: None = None) -> np.ndarray:
        applied = Applied.of(self, params)
        sums = features @ np.asarray(applied.model().table[...])
        return applied(sums, _TEXTS_A_CALL)

    def buckets(
        self, features: Features, labels: np.ndarray, config: SentimentConfig
    ) -> list[Bucket]:
        (group,) = buckets.training_groups(np.zeros(len(labels)), config.batch_size or 1, 0)
        examples, real = filled_up(group.examples)
        shares = np.where(real, examples, -1).reshape(-1, examples.shape[1] // devices.mesh().size)
        sizes = np.where(shares >= 0, features.lengths[shares], 0)
        kinds = (
            np.min_scalar_type(len(features.bags)),
            np.float32,
            np.min_scalar_type(sizes.shape[1]),
        )
        arrays = [devices.aligned_empty((len(sizes), sizes.sum(1).max() + 1), k) for k in kinds]

        def fill(some: slice) -> None:
            entries = features[shares[some][shares[some] >= 0]].matrix()
            owners = np.repeat(np.indices(sizes[some].shape)[1].ravel(), sizes[some].ravel())
            filled = np.arange(arrays[0].shape[1]) < sizes[some].sum(1, keepdims=True)
            for array, values in zip(arrays, (entries.indices, entries.data, owners), strict=True):
                array[some][~filled], array[some][filled] = 0, values

        list(in_blocks(fill, sizes.sum(1), _ENTRIES_A_BLOCK))
        ids, values, texts = (a.reshape(len(examples), devices.mesh().size, -1) for a in arrays)
        used = buckets.rows_in_use(ids, len(features.bags))
        return [Bucket(Batch(np.where(real, labels[examples], -1), ids, values, texts), used)]
