"""Runs many training steps in one call to the devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Int

from seqjax.training import devices

MOST_STEPS = 128


class StepStats(NamedTuple):
    loss_sum: Any
    weight: Any
    gradient_norm: Any
    learning_rate: Any


class Method(Protocol):
    """A way to train."""

    def __hash__(self) -> int:
        """Equal methods share one compilation."""

    def update(
        self, state: Any, constants: Any, examples: Array, key: Array
    ) -> tuple[Any, StepStats]:
        """One step, on one device's share of a batch. Pure."""

    def weights(self, state: Any) -> Any:
        """The part of the state that is validated and kept."""

    def after_epoch(self, state: Any, score: float) -> Any:
        """The state once it knows an epoch's validation score. Lower is better."""


def run_chunk(
    method: Method,
    state: Any,
    constants: Any,
    batches: Int[np.ndarray, "step batch"],
    seed: int,
    first_step: int,
) -> tuple[Any, Array]:
    """Starts up to MOST_STEPS steps and returns at once. `read_stats` waits for them."""
    steps, batch_size = batches.shape
    padded = np.full((MOST_STEPS, devices.even_share(batch_size)), -1, np.int32)
    padded[:steps, :batch_size] = batches
    place = np.array([seed, first_step, steps], np.int32)
    return _compiled(method)(state, constants, padded, place)


def read_stats(table: Array, steps: int) -> StepStats:
    return StepStats(*np.asarray(table, np.float64)[:steps].T)


@functools.lru_cache(maxsize=32)
def _compiled(method: Method) -> Callable:
    # The number of steps is traced, so a chunk of any length runs the same program.
    def chunk(state: Any, constants: Any, batches: Array, place: Array) -> tuple[Any, Array]:
        seed, first_step, steps = place

        def step(index: Array, carried: tuple[Any, Array]) -> tuple[Any, Array]:
            state, table = carried
            key = jax.random.fold_in(jax.random.key(seed), first_step + index)
            state, stats = method.update(state, constants, batches[index], key)
            return state, table.at[index].set(jnp.stack(stats))

        table = jnp.zeros((MOST_STEPS, len(StepStats._fields)))
        return jax.lax.fori_loop(0, steps, step, (state, table))

    return devices.spmd(chunk, (P(), P(), P(None, devices.AXIS), P()), P())
