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
from seqjax.report.plots import Chart, Line
from seqjax.training import chunks, devices
from seqjax.training.batches import Batches
from seqjax.training.config import OptimizerConfig
from seqjax.training.step import make_step

LENGTHS, CELLS = (20, 50, 100, 200, 500), ("rnn", "gru", "lstm")
HIDDEN, BATCH, CHUNK, MOST_STEPS, SOLVED = 32, 32, 100, 12_000, 0.005


class Adder(nnx.Module):
    def __init__(self, cell: str, length: int, seed: int = 0) -> None:
        rngs, self.length = nnx.Rngs(seed), length
        self.layer = seqjax.Recurrent(cell, 2, HIDDEN, rngs=rngs)
        self.head = nnx.Linear(HIDDEN, 1, rngs=rngs)

    def example(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        drawn, half = jax.random.uniform(key, (self.length + 2,)), self.length // 2
        numbers, places = drawn[2:], (drawn[:2] * half).astype(int) + jnp.array([0, half])
        marks = jnp.zeros(self.length).at[places].set(1)
        return jnp.stack([numbers, marks], axis=-1), numbers @ marks

    def loss(self, real: jax.Array, key: jax.Array, carry: None) -> tuple:
        """Every example is new, so the training loss is also a test loss."""
        xs, sums = jax.vmap(self.example)(jax.random.split(key, len(real)))
        errors = (self.head(self.layer(xs).last)[:, 0] - sums) ** 2
        return jnp.where(real, errors, 0).sum(), real.sum(), carry


def train(model: Adder, steps: int, **settings: Any) -> Iterator[chunks.StepStats]:
    config = OptimizerConfig(schedule="constant", average=0, **settings).sized_for(BATCH, BATCH, 1)
    batches = Batches(None, lambda epoch: np.zeros((CHUNK, BATCH)), lambda _, rows: rows >= 0)
    step, state, constants = make_step(model, Adder.loss, batches, config)
    state = devices.copied(state)
    for first in range(0, steps, CHUNK):
        state, stats = chunks.run_chunk(step, state, constants, batches.plan(0), 0, first)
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
