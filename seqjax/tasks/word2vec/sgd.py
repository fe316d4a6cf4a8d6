"""Plain SGD on word2vec's two tables. Each device trains its own copy for a round."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from seqjax.tasks.word2vec.model import CENTRES, NOTHING, Change, Objective
from seqjax.training import devices
from seqjax.training.chunks import StepStats
from seqjax.training.step import TrainState

# Summed in one step, many updates of a row would overshoot. First rate times load is held to this.
_MOST_PUSH = 6.0
# The commonest words are merged after so many steps, over the square of the number of devices.
_COMMON_WORDS, _STEPS = 1024, 192


class Constants(NamedTuple):
    # Each word as often as it is to be drawn.
    noise: Int[Any, " draw"]
    learning_rate: Any
    rounds: Any


def noise_table(counts: np.ndarray) -> np.ndarray:
    shares = counts**0.75 / (counts**0.75).sum()
    edges = np.round(shares.cumsum() * max(30 * len(counts), 1 << 16)).astype(np.int64)
    return np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(edges, prepend=0))


def blocks_a_step(counts: np.ndarray) -> int:
    """Fewer where the text has few different words, since they would meet in every step."""
    shares = counts / counts.sum()
    return 2 ** int(np.clip(-(shares * np.log2(shares)).sum() - 5, 0, 5))


@dataclasses.dataclass(frozen=True)
class FastSgd:
    objective: Objective
    blocks_a_step: int
    shapes, most_steps = 1, 2

    def __call__(
        self,
        state: TrainState,
        constants: Constants,
        row: Array,
        shape: int,
        seed: Array,
        scale: Array,
    ) -> tuple[TrainState, StepStats]:
        """A round. `row` holds its blocks end to end, then padding."""
        size = CENTRES + 2 * self.objective.window
        blocks = row.reshape(-1, devices.mesh().size, self.blocks_a_step, size)
        filled = (blocks != NOTHING).any((1, 2, 3))
        steps = (filled * jnp.arange(1, len(blocks) + 1)).max()
        device = jax.lax.axis_index(devices.AXIS)
        shape_of_noise = len(blocks), self.blocks_a_step, self.objective.shared_noise
        draws = jax.random.bits(jax.random.fold_in(jax.random.key(seed), device), shape_of_noise)

        def left_at(step: Any) -> Array:
            done = (state.step + step / jnp.maximum(steps, 1)) / constants.rounds
            return jnp.maximum(1 - done, 1e-4)

        def step(index: Array, carry: tuple) -> tuple:
            inputs, outputs, sums = carry
            tables, own = (inputs.table, outputs.table), blocks[index, device]
            noise = constants.noise[draws[index] % len(constants.noise)]
            objective = jax.vmap(self.objective.__call__, (None, 0, 0))
            (losses, terms), changes = objective(tables, own, noise)
            # The logarithms would take as long as the rest, so one block a step gives the loss.
            sums += jnp.stack([losses[0].sum(), terms[0], jnp.square(changes[0].gradient[0]).sum()])
            rate, left = constants.learning_rate, _after(sums.sum(), left_at(index))
            inputs = inputs.moved(changes[:1], rate * self.objective.input_gain, left)
            return inputs, outputs.moved(changes[1:], rate, left), sums

        copies = [_Copy(table, jnp.zeros(len(table))) for table in state.params.values()]
        *copies, sums = _in_turns(step, steps, (*copies, jnp.zeros(3)))
        tables = {name: copy.table for name, copy in zip(state.params, copies, strict=True)}
        loss, terms, squares = jax.lax.psum(sums, devices.AXIS)
        stats = StepStats(
            loss,
            terms,
            jnp.sqrt(squares / jnp.maximum(terms, 1)),
            constants.learning_rate * left_at(steps),
        )
        return state._replace(params=tables, step=state.step + 1), stats


def _in_turns(step: Callable, steps: Array, start: tuple) -> tuple:
    """Runs the steps. The devices merge their common words often, and the rest at the end."""
    count = devices.mesh().size
    if count == 1:
        return jax.lax.fori_loop(0, steps, step, start)
    length, common = max(_STEPS // count**2, 1), min(_COMMON_WORDS, len(start[0].table) - 1)

    def turn(index: Array, carry: tuple) -> tuple:
        befores, carry = carry
        end = jnp.minimum((index + 1) * length, steps)
        *copies, sums = jax.lax.fori_loop(index * length, end, step, carry)
        copies = [copy.merged(before, 0) for copy, before in zip(copies, befores, strict=True)]
        return [copy.table[:common] for copy in copies], (*copies, sums)

    befores = [copy.table[:common] for copy in start[:-1]]
    *copies, sums = jax.lax.fori_loop(0, -(-steps // length), turn, (befores, start))[1]
    pairs = zip(copies, start[:-1], strict=True)
    return *(copy.merged(first.table[common:], common) for copy, first in pairs), sums


class _Copy(NamedTuple):
    """A device's own table during a round."""

    table: Float[Array, "word width"]
    # For each row, the sum of rate times load.
    pushed: Float[Array, " word"]

    def moved(self, changes: tuple[Change, ...], rate: Array, left: Array) -> _Copy:
        """`left` is the share of the first rate that the schedule has left."""
        table, safely = self.table, dict[str, Any](mode="promise_in_bounds")
        rows = jnp.hstack([change.rows for change in changes])
        before = self.pushed.at[rows].get(**safely)
        push = rate * jnp.hstack([change.load for change in changes])
        pushed = self.pushed.at[rows].add(_after(before, push), **safely)
        rates = rate * _MOST_PUSH / jnp.maximum(pushed.at[rows].get(**safely) - before, _MOST_PUSH)
        rates = _after(sum(change.gradient[0, 0, 0] for change in changes), left * rates)
        for change in changes:
            own, rates = jnp.split(rates, [change.rows.shape[1]], 1)
            table = table.at[change.rows].add(-own[..., None] * change.gradient, **safely)
        return _Copy(table, pushed)

    def merged(self, before: Array, first: int) -> _Copy:
        """Joins the devices' changes to the rows from `first` on, which were `before`.

        Small changes add up. Large ones that point the same way each went all the way, so they
        are averaged, much as in Adasum (Maleki et al. 2021).
        """
        rows = slice(first, first + len(before))
        pull, change = 2 * self.pushed[rows] / _MOST_PUSH, self.table[rows] - before
        sums = jnp.stack([pull, -jnp.expm1(-pull), jnp.square(change).sum(1)])
        (together, apart, squares), change = jax.lax.psum((sums, change), devices.AXIS)
        if_small = -jnp.expm1(-together) / jnp.maximum(apart, 1e-30)
        if_unlike = jnp.minimum(squares / (jnp.square(change).sum(1) + 1e-30), 1)
        joined = before + jnp.maximum(if_small, if_unlike)[:, None] * change
        table = jax.lax.dynamic_update_slice(self.table, joined, (first, 0))
        return _Copy(table, self.pushed.at[rows].set(0))


def _after(read: Any, value: Array) -> Array:
    """`value`, but only once `read` is known. If a write need not wait for every read of an
    array, XLA copies the whole array first."""
    return value + 0 * read
