"""Builds the loop's `update` from a model, a loss and an optimizer."""

import dataclasses
import functools
from collections.abc import Callable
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
        examples = (examples, state.carried) if state.carried else examples
        examples, places = devices.own_share(examples)
        keys = branch(branch(key, 1), places)
        table = self.table if rows is not None else None

        def loss(params: Params, examples: Any, keys: Array) -> tuple[Array, Any]:
            params = table.held(params) if table else params
            return self.loss(self.skeleton.merge(params, rates), shared, examples, keys)

        with with_precision(self.precision):
            read = self.packing.unpacked(
                table.narrowed(state.params, rows) if table else state.params
            )
            gradient = functools.partial(jax.value_and_grad(loss, has_aux=True), read)
            (total, weight), grads = self.feed.summed(gradient, examples, keys)
        if state.carried:
            weight, carried = weight
            state = state._replace(carried=devices.joined_shares(carried, state.carried))
        sums = jax.lax.psum(
            end_to_end([*self.packing.in_order(grads), total, weight]), devices.AXIS
        )
        total, weight = sums[-2:]
        share = 1 / jnp.where(weight > 0, weight, 1)
        grads = [grad * share for grad in self.packing.cut(sums[:-2])]
        if not table:
            return self._descend(state, numbers, total, weight, grads)
        if table.updates == "all":
            grads = table.full_gradient(grads, state.params, rows)
            return self._descend(state, numbers, total, weight, grads)
        part, stats = self._descend(table.narrowed(state, rows), numbers, total, weight, grads)
        if self.averaging:
            # A row's average would lag by as long as the row has not been used.
            part.average[-1] = part.params[-1]
        return table.widened(part, state, rows), stats

    def _descend(
        self, state: DescentState, numbers: Numbers, total: Array, weight: Array, grads: Params
    ) -> tuple[DescentState, StepStats]:
        rate = self.optimizer.learning_rate(numbers, state.step)
        rate *= state.plateau.scale if state.plateau else 1
        transformation = self.optimizer.transformation(numbers, rate)
        changes, moments = transformation.update(grads, state.moments, state.params)
        params = optax.apply_updates(state.params, changes)
        # Early on the average is short, so that it forgets the initial weights.
        decay = jnp.minimum(numbers["average"], state.step / (state.step + 9))
        average = (
            optax.incremental_update(params, state.average, 1 - decay) if self.averaging else []
        )
        state = DescentState(params, average, moments, state.plateau, state.step + 1, state.carried)
        return state, StepStats(total, weight, optax.tree.norm(grads), rate)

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
