"""Builds the loop's `update` from a model, a loss and an optimizer."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array

from seqjax.draws import branch
from seqjax.training import devices
from seqjax.training.applied import Params, Skeleton, with_precision
from seqjax.training.chunks import StepStats
from seqjax.training.config import OptimizerConfig
from seqjax.training.feeding import ByIndex, FromBuckets, Shared
from seqjax.training.optimizers import PLATEAU, Numbers, Optimizer, numbers_of
from seqjax.training.packing import Packing, end_to_end
from seqjax.training.rows import Table

# loss(model, shared, examples, keys) -> (sum, weight), in which padding has no weight.
# With carried state, (examples, carried) goes in and (sum, (weight, carried)) comes out.
Loss = Callable[[Any, Any, Any, Array], tuple[Array, Any]]


class DescentState(NamedTuple):
    # These three are packed.
    params: Params
    average: Params
    moments: Any
    plateau: Any
    step: Any
    # What each row of a batch passes on to the same row of the next.
    carried: Any = ()


class Constants(NamedTuple):
    """What every step reads and none changes."""

    numbers: Numbers
    rates: list[Array]
    data: Any


class _Sums(NamedTuple):
    loss: Array
    weight: Array
    # Packed, and divided by the weight.
    grads: Params


@dataclasses.dataclass(frozen=True)
class Descent:
    """Gradient descent, data-parallel over the mesh."""

    skeleton: Skeleton
    packing: Packing
    loss: Loss
    optimizer: Optimizer
    averaging: bool
    feed: ByIndex | FromBuckets
    table: Table | None
    precision: str | None
    most_steps = 128

    @property
    def shapes(self) -> int:
        return self.feed.shapes

    def update(
        self, state: DescentState, constants: Constants, batch: Array, shape: int, key: Array
    ) -> tuple[DescentState, StepStats]:
        numbers, rates, data = constants
        step = Shared(branch(key, 0), state.step / numbers["total_steps"])
        shared, examples, rows = self.feed(data, batch, shape, step)
        table = self.table
        if not table or rows is None:
            state, sums = self._summed(state, state.params, rates, shared, examples, key)
            return self._descend(state, numbers, sums)
        read = table.narrowed(state.params, rows)
        state, sums = self._summed(state, read, rates, shared, examples, key)
        if table.updates == "all":
            whole = table.full_gradient(sums.grads, state.params, rows)
            return self._descend(state, numbers, sums._replace(grads=whole))
        part, stats = self._descend(table.narrowed(state, rows), numbers, sums)
        if self.averaging:
            # A row's average would lag by as long as the row has not been used.
            part.average[-1] = part.params[-1]
        return table.widened(part, state, rows), stats

    def _summed(
        self, state: DescentState, read: Params, rates: list, shared: Any, examples: Any, key: Array
    ) -> tuple[DescentState, _Sums]:
        """Over all devices, each of which takes its share of the examples."""
        examples = (examples, state.carried) if state.carried else examples
        examples, places = devices.own_share(examples)

        def loss(params: Params, examples: Any, keys: Array) -> tuple[Array, Any]:
            params = self.table.held(params) if self.table else params
            return self.loss(self.skeleton.merge(params, rates), shared, examples, keys)

        gradient = partial(jax.value_and_grad(loss, has_aux=True), self.packing.unpacked(read))
        with with_precision(self.precision):
            (total, weight), grads = self.feed.summed(
                gradient, examples, branch(branch(key, 1), places)
            )
        if state.carried:
            weight, carried = weight
            state = state._replace(carried=devices.joined_shares(carried, state.carried))
        own = end_to_end([*self.packing.in_order(grads), total, weight])
        sums = jax.lax.psum(own, devices.AXIS)
        total, weight = sums[-2:]
        share = 1 / jnp.where(weight > 0, weight, 1)
        return state, _Sums(total, weight, [grad * share for grad in self.packing.cut(sums[:-2])])

    def _descend(
        self, state: DescentState, numbers: Numbers, sums: _Sums
    ) -> tuple[DescentState, StepStats]:
        rate = self.optimizer.learning_rate(numbers, state.step)
        rate *= state.plateau.scale if state.plateau else 1
        transformation = self.optimizer.transformation(numbers, rate)
        changes, moments = transformation.update(sums.grads, state.moments, state.params)
        params = optax.apply_updates(state.params, changes)
        # Early on the average is short, so that it forgets the initial weights.
        decay = jnp.minimum(numbers["average"], state.step / (state.step + 9))
        average = (
            optax.incremental_update(params, state.average, 1 - decay) if self.averaging else []
        )
        state = DescentState(params, average, moments, state.plateau, state.step + 1, state.carried)
        return state, StepStats(sums.loss, sums.weight, optax.tree.norm(sums.grads), rate)

    def weights(self, state: DescentState) -> Params:
        return self.packing.unpacked(jax.device_get(state.average or state.params))

    def after_epoch(self, state: DescentState, cost: float) -> DescentState:
        if not state.plateau:
            return state
        _, plateau = PLATEAU.update((), state.plateau, value=cost)
        return state._replace(plateau=plateau)


def start_descent(
    model: nnx.Module,
    loss: Loss,
    data: Any,
    config: OptimizerConfig,
    table: Table | None = None,
    carried: Any = (),
) -> tuple[Descent, DescentState, Constants]:
    """`data` is a list of buckets, or anything in which the loss finds examples by their index."""
    skeleton, params, rates = Skeleton.split(model)
    feed = FromBuckets(len(data)) if isinstance(data, list) else ByIndex(not carried)
    packing = Packing(tuple(param.shape for param in params), table.place if table else None)
    params = packing.packed(params)
    descent = Descent(
        skeleton,
        packing,
        loss,
        Optimizer.of(config),
        config.average > 0,
        feed,
        table,
        config.precision,
    )
    numbers = numbers_of(config)
    # Every optimizer's moments start at zero; making them from shapes compiles nothing.
    transformation = descent.optimizer.transformation(numbers, numbers["learning_rate"])
    shapes = jax.eval_shape(transformation.init, params)
    moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    plateau = jax.device_get(PLATEAU.init(params[:1])) if config.schedule == "plateau" else ()
    average = params if descent.averaging else []
    state = DescentState(params, average, moments, plateau, np.zeros((), np.int32), carried)
    return descent, devices.replicate(state), devices.replicate(Constants(numbers, rates, data))
