"""A classifier of bags of n-grams: a sparse product, then a dense layer or nothing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int
from scipy import sparse

from seqjax.data import buckets
from seqjax.draws import Keys
from seqjax.layers.basic import Dense, Dropout
from seqjax.scan.inputs import Lookup
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.scores import summed_loss
from seqjax.training import devices
from seqjax.training.applied import Applied
from seqjax.training.feeding import Bucket, Shared, filled_up

_TEXTS_A_CALL = 4096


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
        entries = (batch.values[..., None] * Lookup(table, batch.ids).rows())[0]
        sums = jnp.zeros((len(keys), table.shape[1]))
        sums = sums.at[batch.texts[0]].add(entries, mode="promise_in_bounds")
        return summed_loss(self(sums, keys), batch.labels)

    def logits(self, params: Any, features: sparse.csr_array) -> np.ndarray:
        applied = Applied.of(self, params)
        sums = features @ np.asarray(applied.model().table[...])
        return applied(sums, _TEXTS_A_CALL)

    def buckets(
        self, features: sparse.csr_array, labels: np.ndarray, config: SentimentConfig
    ) -> list[Bucket]:
        (group,) = buckets.training_groups(np.zeros(len(labels)), config.batch_size or 1, 0)
        examples, real = filled_up(group.examples)
        shares = np.where(real, examples, -1).reshape(-1, examples.shape[1] // devices.mesh().size)
        entries = features[shares[shares >= 0]]
        sizes = np.where(shares >= 0, np.diff(features.indptr)[shares], 0)
        filled = np.arange(sizes.sum(1).max() + 1) < sizes.sum(1, keepdims=True)
        owners = np.repeat(np.indices(shares.shape, np.int32)[1].ravel(), sizes.ravel())

        def laid_out(values: np.ndarray) -> np.ndarray:
            array = devices.aligned_empty(filled.shape, values.dtype)
            array[~filled], array[filled] = 0, values
            return array.reshape(len(examples), devices.mesh().size, -1)

        used, ids = buckets.rows_in_use(laid_out(entries.indices), features.shape[1])
        known = np.where(real, labels[examples], -1)
        return [Bucket(Batch(known, ids, laid_out(entries.data), laid_out(owners)), used)]
