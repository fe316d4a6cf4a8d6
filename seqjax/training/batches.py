"""Where a step's batch comes from. The data stays on the devices, and a plan says what to take."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Int

from seqjax.training import devices

# From an epoch, counted from 0, to a row for each of its steps. Pure, so that a resume repeats it.
Plan = Callable[[int], Int[np.ndarray, "step entry"]]


class Bucket(NamedTuple):
    """Ready-made batches of one shape. Every array starts with the axes batch and example."""

    examples: Any
    # For sparse updates: the rows of the model's table that each batch reads.
    rows: Int[np.ndarray, "batch row"] | None = None


@dataclasses.dataclass(frozen=True)
class Batches:
    """With `gather`, a plan's row lists examples, and -1 for padding. Without it, `data` is a list
    of buckets, and a row is a bucket's number and a place in it."""

    data: Any
    plan: Plan
    gather: Callable[[Any, Int[Array, " batch"]], Any] | None = None
    # For data that does not stay on the devices: from a plan's row to the examples themselves.
    load: Callable[[np.ndarray], np.ndarray] | None = None


def shuffled(data: Any, gather: Callable, examples: np.ndarray, config: Any) -> Batches:
    """No example comes twice in an epoch."""
    sizes = config.batch_size, config.steps_per_epoch, config.seed
    return Batches(data, functools.partial(shuffled_batches, examples, *sizes), gather)


def shuffled_batches(
    examples: Int[np.ndarray, " example"], batch_size: int, steps: int, seed: int, epoch: int
) -> Int[np.ndarray, "step batch"]:
    count = min(len(examples), steps * batch_size)
    batches = np.full(steps * batch_size, -1, np.int32)
    batches[:count] = np.random.default_rng([seed, epoch]).choice(examples, count, replace=False)
    return batches.reshape(steps, batch_size)


def bucketed(groups: list[np.ndarray], make: Callable[..., Bucket], config: Any) -> Batches:
    """`make(examples, real)` gives a group's bucket. Those that are not real repeat the first."""
    buckets = []
    for group in groups:
        missing = devices.even_share(group.shape[1]) - group.shape[1]
        group = np.pad(group, ((0, 0), (0, missing)), constant_values=-1)
        buckets.append(make(np.where(group >= 0, group, group[:, :1]), group >= 0))
    every = np.array([(b, place) for b, group in enumerate(groups) for place in range(len(group))])

    def plan(epoch: int) -> np.ndarray:
        order = np.random.default_rng([config.seed, epoch]).permutation(every)
        return order[: config.steps_per_epoch]

    return Batches(buckets, plan)
