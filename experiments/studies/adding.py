"""The adding problem (Hochreiter and Schmidhuber 1997): sum the two marked numbers of a sequence.

One mark falls in each half. Always answering 1 gives a mean squared error of 1/6.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from figure import save
from flax import nnx

import seqjax
from seqjax.draws import branch, uniform
from seqjax.layers.basic import Dense
from seqjax.layers.config import NetworkConfig
from seqjax.layers.recurrent import Recurrent
from seqjax.report.plots import Chart, Line
from seqjax.training import chunks, devices
from seqjax.training.config import OptimizerConfig
from seqjax.training.descent import start_descent

LENGTHS, CELLS = (20, 50, 100, 200, 500), ("rnn", "gru", "lstm")
HIDDEN, BATCH, CHUNK, MOST_STEPS, SOLVED = 32, 32, 100, 12_000, 0.005


class Adder(nnx.Module):
    def __init__(self, cell: str, length: int, seed: int = 0) -> None:
        rng, self.length = np.random.default_rng(seed), length
        self.layer = Recurrent(seqjax.find_cell(cell), 2, NetworkConfig(hidden=HIDDEN), rng)
        self.head = Dense(HIDDEN, 1, rng)

    def example(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        numbers, half = uniform(branch(key, 0), (self.length,)), self.length // 2
        places = (uniform(branch(key, 1), (2,)) * half).astype(int) + jnp.array([0, half])
        marks = jnp.zeros(self.length).at[places].set(1)
        return jnp.stack([numbers, marks], axis=-1), numbers @ marks

    def loss(self, data: None, examples: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Every example is new, so the training loss is also a test loss."""
        xs, sums = jax.vmap(self.example)(keys)
        errors = (self.head(self.layer(xs).last)[:, 0] - sums) ** 2
        return jnp.where(examples >= 0, errors, 0).sum(), (examples >= 0).sum(dtype=jnp.float32)


def train(model: Adder, steps: int, **settings: Any) -> Iterator[chunks.StepStats]:
    config = OptimizerConfig(schedule="constant", average=0, **settings).sized_for(BATCH, BATCH, 1)
    method, state, constants = start_descent(model, Adder.loss, None, config)
    state = devices.copied(state)
    for first in range(0, steps, CHUNK):
        state, stats = chunks.run_chunk(
            method, state, constants, np.zeros((CHUNK, BATCH)), 0, first
        )
        yield chunks.read_stats(stats, CHUNK)


def final_error(cell: str, length: int) -> float:
    steps = 0
    for stats in train(Adder(cell, length), MOST_STEPS, optimizer="adam", learning_rate=0.01):
        error, steps = stats.loss_sum.sum() / stats.weight.sum(), steps + CHUNK
        if error < SOLVED:
            break
    print(f"{cell:5} length {length:3}: error {error:.3f} after {steps:,} steps", flush=True)
    return error


if __name__ == "__main__":
    seqjax.use_all_cores()
    lines = [
        Line(cell, LENGTHS, [final_error(cell, length) for length in LENGTHS]) for cell in CELLS
    ]
    guess = Line("always 1", LENGTHS, [1 / 6] * len(LENGTHS), muted=True)
    save(__file__, Chart([*lines, guess], "sequence length", "mean squared error"))
