"""A classifier of bags of n-grams: a sparse product, then a dense layer or nothing."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.data import buckets
from seqjax.data.blocks import in_blocks
from seqjax.layers.dropout import Dropout
from seqjax.layers.linear import drawn, linear
from seqjax.scan.inputs import Lookup
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.features import Bags, Features
from seqjax.tasks.sentiment.loss import summed_loss, with_padding
from seqjax.tasks.task import Input
from seqjax.training import devices
from seqjax.training.batches import Batches, Bucket, bucketed
from seqjax.training.inference import Inference
from seqjax.training.weights import Weights

_TEXTS_A_CALL, _ENTRIES_A_BLOCK = 4096, 1 << 17


class Batch(NamedTuple):
    """The entries of a device's texts lie end to end, so that short texts need no padding."""

    # -1 for padding.
    labels: Int[Any, "batch *class"]
    ids: Int[Any, "device entry"]
    values: Float[Any, "device entry"]
    texts: Int[Any, "device entry"]


class BagModel(nnx.Module):
    def __init__(
        self, config: SentimentConfig, rows: int, classes: int, start: None = None
    ) -> None:
        rngs, width = nnx.Rngs(config.seed), config.hidden or classes
        scale = 0.05 if config.hidden else 0
        table = drawn(
            lambda rng: rng.uniform(-scale, scale, (rows, width)).astype("f"), rngs.params()
        )
        self.table, self.bias = nnx.Param(table), nnx.Param(np.zeros(width, np.float32))
        self.head = linear(width, classes, rngs) if config.hidden else None
        self.word_dropout = Dropout(config.word_dropout, rngs)
        self.dropout, self.label_type = Dropout(config.dropout, rngs), config.label_type

    def __call__(self, sums: Float[Array, "batch width"]) -> Array:
        sums += self.bias[...][None]
        return sums if self.head is None else self.head(self.dropout(jax.nn.relu(sums)))

    def loss(self, batch: Batch, key: Array, carry: None) -> tuple:
        ids, values, texts = batch.ids.astype(int), batch.values, batch.texts[0].astype(int)
        mask = self.word_dropout.mask((), rows=ids)
        values = values if mask is None else values * mask
        entries = (values[..., None] * Lookup(self.table[...], ids).rows())[0]
        sums = jnp.zeros((len(batch.labels), entries.shape[1]))
        return summed_loss(
            self(sums.at[texts].add(entries, mode="promise_in_bounds")),
            batch.labels,
            self.label_type,
        )

    def classifier(self, weights: Weights, bags: Bags) -> Callable[[Features], np.ndarray]:
        inference = self.inference(weights, bags)
        return lambda features: inference(features @ inference.weights["table"], _TEXTS_A_CALL)

    def inference(self, weights: Weights, bags: Bags) -> Inference:
        return Inference(self, weights)

    def exported(self, bags: Bags, length: int) -> tuple[Callable, dict[str, Input], dict]:
        def call(ids: Array, values: Array) -> Array:
            return self((self.table[...][ids] * values[..., None]).sum(1))

        inputs = {
            "ids": Input((length,), np.int32, "The text's n-grams, as places in ngrams."),
            "values": Input(
                (length,),
                np.float32,
                f"Their {bags.weighting} values, from weights; 0 for padding.",
            ),
        }
        names = list(bags.names(range(len(bags))))
        return call, inputs, {"ngrams": names, "weights": bags.weights.tolist()}

    def batches(self, features: Features, labels: np.ndarray, config: SentimentConfig) -> Batches:
        groups = buckets.training_groups(np.zeros(len(labels)), config.batch_size, 0)
        return bucketed(groups, functools.partial(_bucket, features, labels, config), config)


def _bucket(
    features: Features,
    labels: np.ndarray,
    config: SentimentConfig,
    examples: np.ndarray,
    real: np.ndarray,
) -> Bucket:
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
    used = buckets.rows_in_use(ids, len(features.bags)) if config.sparse_updates else None
    return Bucket(Batch(with_padding(labels[examples], real), ids, values, texts), used)
