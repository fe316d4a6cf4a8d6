"""Plain SGD on word2vec's two tables. Each device trains its own copy for a round."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from seqjax.training import devices
from seqjax.training.chunks import StepStats
from seqjax.word2vec.blocks import CENTRES, NOTHING, Change, Objective

BLOCKS_A_STEP = 32
# Summed in one step, many updates of a row would overshoot. Rate times load is held to this.
_MOST_PUSH = 6.0
# About how far rate times load takes a row towards where its pairs want it.
_PULL = 0.005


class Tables(NamedTuple):
    inputs: Float[Array, "word width"]
    outputs: Float[Array, "word width"]


class State(NamedTuple):
    tables: Tables
    round: Any


class Constants(NamedTuple):
    # Each word as often as it is to be drawn.
    noise: Int[Array, " draw"]
    learning_rate: Any
    rounds: Any


def noise_table(counts: np.ndarray) -> np.ndarray:
    shares = counts**0.75 / (counts**0.75).sum()
    edges = np.round(shares.cumsum() * max(30 * len(counts), 1 << 16)).astype(np.int64)
    return np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(edges, prepend=0))


def first_tables(words: int, width: int, seed: int) -> Tables:
    inputs = (np.random.default_rng(seed).random((words, width), np.float32) * 2 - 1) / width
    return Tables(inputs, np.zeros_like(inputs))


@dataclasses.dataclass(frozen=True)
class Descent:
    objective: Objective
    shapes, most_steps = 1, 2

    def update(
        self, state: State, constants: Constants, batch: Array, shape: int, key: Array
    ) -> tuple[State, StepStats]:
        """A round. `batch` holds its blocks end to end, then padding."""
        size = CENTRES + 2 * self.objective.window
        blocks = batch.reshape(-1, devices.mesh().size, BLOCKS_A_STEP, size)
        filled = (blocks != NOTHING).any((1, 2, 3))
        steps, device = (
            (filled * jnp.arange(1, len(blocks) + 1)).max(),
            jax.lax.axis_index(devices.AXIS),
        )
        shape_of_noise = len(blocks), BLOCKS_A_STEP, self.objective.shared_noise
        draws = jax.random.bits(jax.random.fold_in(key, device), shape_of_noise)

        def rate_at(step: Any) -> Array:
            done = (state.round + step / jnp.maximum(steps, 1)) / constants.rounds
            return constants.learning_rate * jnp.maximum(1 - done, 1e-4)

        def step(index: Array, carried: tuple) -> tuple:
            inputs, outputs, sums = carried
            tables, own = (inputs.table, outputs.table), blocks[index, device]
            noise = constants.noise[draws[index] % len(constants.noise)]
            changes = jax.vmap(self.objective, (None, 0, 0))(tables, own, noise)[1]
            # The logarithms would take as long as the rest, so one block a step gives the loss.
            loss, (first, *_) = self.objective(tables, own[0], noise[0])
            sums += jnp.stack([*loss, jnp.square(first.gradient).sum()])
            rate = _after(sums.sum(), rate_at(index))
            inputs = inputs.moved(changes[:1], rate * self.objective.input_gain)
            return inputs, outputs.moved(changes[1:], rate), sums

        start = *(_Copy(table, jnp.zeros(len(table))) for table in state.tables), jnp.zeros(3)
        *copies, sums = jax.lax.fori_loop(0, steps, step, start)
        tables = Tables(*map(_Copy.merged, copies, state.tables))
        loss, terms, squares = jax.lax.psum(sums, devices.AXIS)
        stats = StepStats(loss, terms, jnp.sqrt(squares / jnp.maximum(terms, 1)), rate_at(steps))
        return State(tables, state.round + 1), stats

    def weights(self, state: State) -> tuple:
        """The last are kept, and the state has those."""
        return ()

    def after_epoch(self, state: State, cost: float) -> State:
        return state


class _Copy(NamedTuple):
    """A device's own table during a round."""

    table: Float[Array, "word width"]
    # For each row, the sum of rate times load.
    pushed: Float[Array, " word"]

    def moved(self, changes: tuple[Change, ...], rate: Array) -> "_Copy":
        table, safely = self.table, dict[str, Any](mode="promise_in_bounds")
        rows = jnp.hstack([change.rows for change in changes])
        before = self.pushed.at[rows].get(**safely)
        push = rate * jnp.hstack([change.load for change in changes])
        pushed = self.pushed.at[rows].add(_after(before, push), **safely)
        rates = rate * _MOST_PUSH / jnp.maximum(pushed.at[rows].get(**safely) - before, _MOST_PUSH)
        rates = _after(sum(change.gradient[0, 0, 0] for change in changes), rates)
        for change in changes:
            own, rates = jnp.split(rates, [change.rows.shape[1]], 1)
            table = table.at[change.rows].add(-own[..., None] * change.gradient, **safely)
        return _Copy(table, pushed)

    def merged(self, before: Array) -> Array:
        """The devices' changes add up for a rare word. For a common one, which each has taken all
        the way, they are averaged. In between, each push covers a share of what is left."""
        count = devices.mesh().size
        if count == 1:
            return self.table
        pull = _PULL * self.pushed
        together, apart = jax.lax.psum(jnp.stack([pull, -jnp.expm1(-pull)]), devices.AXIS)
        share = -jnp.expm1(-together) / jnp.maximum(apart, 1e-30)
        return jax.lax.psum(before / count + share[:, None] * (self.table - before), devices.AXIS)


def _after(read: Any, value: Array) -> Array:
    """`value`, but only once `read` is known. If a write need not wait for every read of an
    array, XLA copies the whole array first."""
    return value + 0 * read
