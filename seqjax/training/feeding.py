"""How a step finds its examples in the data that stays on the devices."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from seqjax.scan.products import on_cpu
from seqjax.training import devices

_PIECE = 64


class Fed(NamedTuple):
    # What the loss gets whole, and what it gets a device's share of.
    shared: Any
    examples: Any
    # The rows of the model's table that these examples read, if only some are.
    rows: Int[Array, " row"] | None = None


class Shared(NamedTuple):
    """What all examples of a step have in common."""

    key: Array
    # The share of training that is done.
    progress: Array


class Bucket(NamedTuple):
    """Ready-made batches of one shape. Every array starts with the axes batch and example."""

    examples: Any
    rows: Int[np.ndarray, "batch row"] | None = None


@dataclasses.dataclass(frozen=True)
class ByIndex:
    """A batch lists its examples, with -1 for padding. The loss shares the data."""

    # Not where each row carries a state from batch to batch.
    divisible: bool
    shapes = 1

    def __call__(self, data: Any, batch: Array, shape: int, shared: Shared) -> Fed:
        return Fed(data, batch)

    def summed(self, function: Callable, examples: Any, keys: Array) -> Any:
        """`function(examples, keys)`, which sums over its examples.

        A CPU takes a long list of indices a piece at a time, so that its work stays in the cache.
        """
        if not self.divisible or len(keys) <= 4 * _PIECE or not on_cpu():
            return function(examples, keys)
        padding = 0, -len(keys) % _PIECE
        examples = jnp.pad(examples, padding, constant_values=-1).reshape(-1, _PIECE)
        keys = jnp.pad(keys, padding).reshape(-1, _PIECE)

        def add(sums: Any, piece: tuple) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, sums, function(*piece)), None

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, examples[0], keys[0]))
        return jax.lax.scan(add, zeros, (examples, keys))[0]


@dataclasses.dataclass(frozen=True)
class FromBuckets:
    """A batch is a bucket's number and a place in it."""

    shapes: int

    def __call__(self, data: list[Bucket], batch: Array, shape: int, shared: Shared) -> Fed:
        examples, rows = jax.tree.map(lambda array: array[batch[1]], data[shape])
        return Fed(shared, examples, rows)

    def summed(self, function: Callable, examples: Any, keys: Array) -> Any:
        return function(examples, keys)


def bucket_plan(data: list[Bucket], config: Any) -> Callable[[int], np.ndarray]:
    """An epoch's batches in a random order, each as its bucket and its place there."""
    sizes = [len(bucket.examples[0]) for bucket in data]
    every = np.array([(b, place) for b, size in enumerate(sizes) for place in range(size)])

    def plan(epoch: int) -> np.ndarray:
        order = np.random.default_rng([config.seed, epoch]).permutation(every)
        return order[: config.steps_per_epoch]

    return plan


def filled_up(examples: Int[np.ndarray, "batch example"]) -> tuple[np.ndarray, np.ndarray]:
    """Batches that divide among the devices, and which examples are real. The rest, and those that
    were -1, repeat the first of their batch."""
    missing = devices.even_share(examples.shape[1]) - examples.shape[1]
    examples = np.pad(examples, ((0, 0), (0, missing)), constant_values=-1)
    return np.where(examples >= 0, examples, examples[:, :1]), examples >= 0
