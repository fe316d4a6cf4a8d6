"""The adding problem (Hochreiter and Schmidhuber 1997): sum the two marked numbers of a sequence.

One mark falls in each half. Always answering 1 gives a mean squared error of 1/6.

seqjax experiments/tasks/adding.py:task --length=100
"""

import numpy as np
import optax
from flax import nnx
from jax import Array

import seqjax


class Config(seqjax.TaskConfig):
    """Add the two marked numbers of a sequence."""

    length: int = seqjax.setting(50, "Numbers in a sequence.", at_least=2)


def data(config: Config) -> dict:
    rng, half = np.random.default_rng(0), config.length // 2

    def sequences(count: int) -> tuple:
        numbers = rng.random((count, config.length), np.float32)
        marks = np.zeros_like(numbers)
        places = rng.integers([0, half], [half, config.length], (count, 2))
        np.put_along_axis(marks, places, 1, axis=1)
        return np.stack([numbers, marks], axis=-1), (numbers * marks).sum(1)

    return {"train": sequences(20_000), "valid": sequences(1_000), "test": sequences(1_000)}


class Model(nnx.Module):
    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        self.network = seqjax.make_network(config, features=2, rngs=rngs)
        self.head = nnx.Linear(self.network.width, 1, rngs=rngs)

    def __call__(self, inputs: Array) -> Array:
        return self.head(self.network(inputs).last)[:, 0]


def loss(model: Model, batch: seqjax.Batch, key: Array, carry: None) -> tuple:
    errors = optax.squared_error(model(batch.inputs), batch.targets)
    return errors @ batch.weights, batch.weights.sum(), carry


def mse(outputs: np.ndarray, targets: np.ndarray) -> float:
    return np.mean((outputs - targets) ** 2)


task = seqjax.array_task(
    Config,
    data=data,
    model=Model,
    loss=loss,
    metrics={"mse": seqjax.Metric(mse, higher_is_better=False)},
)
