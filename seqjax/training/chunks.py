"""Runs many training steps in one call to the devices."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Int

from seqjax.draws import branch, key_of
from seqjax.training import devices


class StepStats(NamedTuple):
    loss_sum: Any
    weight: Any
    gradient_norm: Any
    learning_rate: Any


class Method(Protocol):
    """A way to train."""

    @property
    def shapes(self) -> int:
        """How many shapes its steps come in. If several, a batch's first entry says which."""

    @property
    def most_steps(self) -> int:
        """The most steps in a chunk."""

    def __hash__(self) -> int:
        """Equal methods share one compilation."""

    def update(
        self, state: Any, constants: Any, batch: Array, shape: int, key: Array
    ) -> tuple[Any, StepStats]:
        """One step, as each device runs it. Pure."""

    def weights(self, state: Any) -> Any:
        """The part of the state that is validated and kept."""

    def after_epoch(self, state: Any, cost: float) -> Any:
        """The state once it knows an epoch's cost on validation data, which is positive."""


def run_chunk(
    method: Method,
    state: Any,
    constants: Any,
    batches: Int[np.ndarray, "step batch"],
    seed: int,
    first_step: int,
) -> tuple[Any, Array]:
    """Starts some steps and returns at once. `state` is used up. `read_stats` waits for them."""
    steps, batch_size = batches.shape
    padded = devices.aligned_empty((method.most_steps, devices.even_share(batch_size)), np.int32)
    padded.fill(-1)
    padded[:steps, :batch_size] = batches
    place = np.array([seed, first_step, steps], np.int32)
    run = devices.spmd(_chunk_of(method), (P(), P(), P(), P()), P(), in_place=True)
    return run(state, constants, *devices.replicate((padded, place)))


def read_stats(table: Array, steps: int) -> StepStats:
    return StepStats(*np.asarray(table, np.float64)[:steps].T)


@lru_cache(maxsize=32)
def _chunk_of(method: Method) -> Callable:
    # The number of steps is traced, so a chunk of any length runs the same program.
    def chunk(state: Any, constants: Any, batches: Array, place: Array) -> tuple[Any, Array]:
        seed, first_step, steps = place

        def step(shape: int, carried: tuple) -> tuple:
            index, state, table = carried
            key = branch(key_of(seed), first_step + index)
            state, stats = method.update(state, constants, batches[index], shape, key)
            return index + 1, state, table.at[index].set(jnp.stack(stats))

        def is_next(shape: int | None, carried: tuple) -> Array:
            fits = shape is None or method.shapes == 1 or batches[carried[0], 0] == shape
            return (carried[0] < steps) & fits

        def each_shape(carried: tuple) -> tuple:
            # Loops rather than a switch, because XLA updates a loop's state in place.
            for shape in range(method.shapes):
                carried = jax.lax.while_loop(partial(is_next, shape), partial(step, shape), carried)
            return carried

        carried = 0, state, jnp.zeros((method.most_steps, len(StepStats._fields)))
        if method.shapes == 1:
            return each_shape(carried)[1:]
        return jax.lax.while_loop(partial(is_next, None), each_shape, carried)[1:]

    return chunk
