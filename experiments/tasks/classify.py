"""Classifies sequences of numbers, such as sensor readings.

--data is a CSV file without a header: in each row a label, then the sequence. Shorter rows end in
empty cells. Without it, the sequences are noisy sine, square and sawtooth waves.

seqjax experiments/tasks/classify.py:task --data=beats.csv --bidirectional
"""

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jax import Array

import seqjax


class Config(seqjax.TaskConfig):
    """Classify sequences of numbers."""

    classes: int = seqjax.setting(3, "How many different labels there are.", at_least=2)


def waves(rng: np.random.Generator, count: int = 5_000) -> tuple:
    phase = (rng.random((count, 1)) + np.arange(48) / rng.uniform(8, 24, (count, 1))) % 1
    labels = rng.integers(0, 3, count)
    shapes = np.sin(2 * np.pi * phase), np.sign(phase - 0.5), 2 * phase - 1
    return np.choose(labels[:, None], shapes) + rng.normal(0, 0.4, phase.shape), labels


def data(config: Config) -> dict:
    rng = np.random.default_rng(0)
    if config.data:
        table = pd.read_csv(config.data, header=None)
        values, labels = table.iloc[:, 1:].to_numpy(float), pd.factorize(table[0], sort=True)[0]
    else:
        values, labels = waves(rng)
    if labels.max() + 1 != config.classes:
        raise seqjax.UserError(f"The data needs --classes={labels.max() + 1}.")
    train, valid, test = np.split(rng.permutation(len(labels)), len(labels) * np.r_[8, 9] // 10)
    # The scale comes from the training rows alone.
    values = np.float32((values - np.nanmean(values[train])) / np.nanstd(values[train]))
    parts = {"train": train, "valid": valid, "test": test}
    return {name: (values[rows], labels[rows]) for name, rows in parts.items()}


class Model(nnx.Module):
    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        self.network = seqjax.make_network(config, features=1, rngs=rngs)
        self.head = nnx.Linear(self.network.width, config.classes, rngs=rngs)

    def __call__(self, values: Array) -> Array:
        return self.head(self.network(values[..., None], mask=~jnp.isnan(values)).last)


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
