"""Runs many training steps in one call to the devices."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from seqjax.layers.dropout import hashed
from seqjax.training import devices


class StepStats(NamedTuple):
    loss_sum: Any
    weight: Any
    gradient_norm: Any
    learning_rate: Any


class Step(Protocol):
    """`step.TrainStep`, or word2vec's own. Equal steps share one compilation."""

    @property
    def shapes(self) -> int:
        """How many shapes its batches come in. If several, a row's first entry says which."""

    @property
    def most_steps(self) -> int:
        """The most steps in a chunk."""

    def __hash__(self) -> int: ...

    def __call__(
        self, state: Any, constants: Any, row: Array, shape: int, seed: Array, scale: Array
    ) -> tuple[Any, StepStats]:
        """As each device runs it. `seed` is this step's own, and `scale` multiplies the rate."""


def run_chunk(
    train_step: Step,
    state: Any,
    constants: Any,
    batches: Int[np.ndarray, "step batch"],
    seed: int,
    first_step: int,
    halvings: int = 0,
) -> tuple[Any, Array]:
    """Starts some steps and returns at once. `state` is used up. `read_stats` waits for them."""
    run = devices.on_every_device(chunk_of(train_step), in_place=True)
    plan = planned(train_step, batches, seed, first_step, halvings)
    return run(state, constants, *devices.replicate(plan))


def planned(
    train_step: Step,
    batches: Int[np.ndarray, "step batch"],
    seed: int,
    first_step: int,
    halvings: int,
) -> tuple[np.ndarray, np.ndarray]:
    """In arrays of one shape, however many steps there are."""
    steps, batch_size = batches.shape
    padded = devices.aligned_empty(
        (train_step.most_steps, devices.even_share(batch_size)), np.int32
    )
    padded.fill(-1)
    padded[:steps, :batch_size] = batches
    return padded, np.array([seed, first_step, steps, halvings], np.int32)


def read_stats(table: Array, steps: int) -> StepStats:
    return StepStats(*np.asarray(table, np.float64)[:steps].T)


@lru_cache(maxsize=32)
def chunk_of(train_step: Step) -> Callable:
    # The number of steps is traced, so a chunk of any length runs the same program.
    def chunk(state: Any, constants: Any, batches: Array, place: Array) -> tuple[Any, Array]:
        seed, first_step, steps, halvings = place

        def step(shape: int, carried: tuple) -> tuple:
            index, state, table = carried
            own = hashed(hashed(seed, 0), first_step + index), 0.5**halvings
            state, stats = train_step(state, constants, batches[index], shape, *own)
            return index + 1, state, table.at[index].set(jnp.stack(stats))

        def is_next(shape: int | None, carried: tuple) -> Array:
            fits = shape is None or train_step.shapes == 1 or batches[carried[0], 0] == shape
            return (carried[0] < steps) & fits

        def each_shape(carried: tuple) -> tuple:
            # Loops rather than a switch, because XLA updates a loop's state in place.
            for shape in range(train_step.shapes):
                carried = jax.lax.while_loop(partial(is_next, shape), partial(step, shape), carried)
            return carried

        carried = 0, state, jnp.zeros((train_step.most_steps, len(StepStats._fields)))
        if train_step.shapes == 1:
            return each_shape(carried)[1:]
        return jax.lax.while_loop(partial(is_next, None), each_shape, carried)[1:]

    return chunk
