"""Parity: is the number of ones in a string of bits odd? It needs a state that never fades.

seqjax experiments/tasks/parity.py:task --model=lstm
"""

import numpy as np
import optax
from flax import nnx
from jax import Array

import seqjax


class Config(seqjax.TaskConfig):
    """Tell whether a string of bits has an odd number of ones."""

    length: int = seqjax.setting(20, "The most bits in a training string.", at_least=1)
    test_length: int = seqjax.setting(60, "The most bits in a held-out string.", at_least=1)


def data(config: Config) -> dict:
    rng = np.random.default_rng(0)

    def strings(count: int, longest: int, skew: int = 1) -> tuple:
        mask = np.arange(longest) <= longest * rng.random((count, 1)) ** skew
        bits = rng.integers(0, 2, (count, longest)) * mask
        return (np.eye(2, dtype=np.float32)[bits], mask), bits.sum(1) % 2

    return {
        # Short strings are the commonest, since long ones give no hint at first.
        "train": strings(20_000, config.length, skew=3),
        "valid": strings(2_000, config.test_length),
        "test": strings(2_000, config.test_length),
    }


class Model(nnx.Module):
    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        self.network = seqjax.make_network(config, features=2, rngs=rngs)
        self.head = nnx.Linear(self.network.width, 2, rngs=rngs)

    def __call__(self, inputs: tuple[Array, Array]) -> Array:
        bits, mask = inputs
        return self.head(self.network(bits, mask=mask).last)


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
