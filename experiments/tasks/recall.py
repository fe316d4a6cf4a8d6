"""Associative recall (Ba et al. 2016): read pairs of a key and a value, then answer for one key.

seqjax ablate experiments/tasks/recall.py:task --vary=model=rnn,gru,lstm
"""

import numpy as np
import optax
from flax import nnx
from jax import Array

import seqjax


class Config(seqjax.TaskConfig):
    """Recall the value that followed a key."""

    pairs: int = seqjax.setting(4, "Pairs in a sequence.", at_least=1)
    symbols: int = seqjax.setting(8, "Different keys, and different values.", at_least=2)

    def check(self) -> None:
        super().check()
        if self.pairs > self.symbols:
            raise seqjax.UserError("No key comes twice, so --pairs cannot be above --symbols.")


def data(config: Config) -> dict:
    rng = np.random.default_rng(0)

    def sequences(count: int) -> tuple:
        keys = rng.random((count, config.symbols)).argsort(1)[:, : config.pairs]
        values = rng.integers(0, config.symbols, keys.shape)
        asked = np.arange(count), rng.integers(0, config.pairs, count)
        pairs = np.stack([keys, config.symbols + values], axis=-1).reshape(count, -1)
        return np.column_stack([pairs, keys[asked]]), values[asked]

    return {"train": sequences(100_000), "valid": sequences(2_000), "test": sequences(2_000)}


class Model(nnx.Module):
    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        one = nnx.initializers.normal(1)
        self.embedding = nnx.Embed(2 * config.symbols, 32, embedding_init=one, rngs=rngs)
        self.network = seqjax.make_network(config, features=32, rngs=rngs)
        self.head = nnx.Linear(self.network.width, config.symbols, rngs=rngs)

    def __call__(self, tokens: Array) -> Array:
        return self.head(self.network(self.embedding(tokens)).last)


def loss(model: Model, batch: seqjax.Batch, key: Array, carry: None) -> tuple:
    losses = optax.softmax_cross_entropy_with_integer_labels(model(batch.inputs), batch.targets)
    return losses @ batch.weights, batch.weights.sum(), carry


def accuracy(logits: np.ndarray, targets: np.ndarray) -> float:
    return np.mean(logits.argmax(-1) == targets)


task = seqjax.array_task(
    Config,
    data=data,
    model=Model,
    loss=loss,
    metrics={"accuracy": seqjax.Metric(accuracy, higher_is_better=True)},
)
