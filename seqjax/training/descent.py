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
from seqjax.training.feeding import ByIndex, FromBuckets, Shared, summed_over_pieces
from seqjax.training.optimizers import PLATEAU, Numbers, Optimizer, numbers_of
from seqjax.training.rows import Table

# loss(model, shared, examples, keys) -> (sum, weight), in which padding has no weight.
# With carried state, (examples, carried) goes in and (sum, (weight, carried)) comes out.
Loss = Callable[[Any, Any, Any, Array], tuple[Array, Any]]


class DescentState(NamedTuple):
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
        table = self.table

        def loss(params: Params, examples: Any, keys: Array) -> tuple[Array, Any]:
            params = table.held(params) if table else params
            return self.loss(self.skeleton.merge(params, rates), shared, examples, keys)

        with with_precision(self.precision):
            read = state.params if not table or rows is None else table.narrowed(state.params, rows)
            gradient = functools.partial(jax.value_and_grad(loss, has_aux=True), read)
            (total, weight), grads = summed_over_pieces(gradient, examples, keys)
        if state.carried:
            weight, carried = weight
            state = state._replace(carried=devices.joined_shares(carried, state.carried))
        total, weight, grads = devices.summed((total, weight, grads))
        grads = [grad / jnp.where(weight > 0, weight, 1) for grad in grads]
        if not table or rows is None:
            return self._descend(state, numbers, total, weight, grads)
        if table.updates == "all":
            grads = table.full_gradient(grads, state.params, rows)
            return self._descend(state, numbers, total, weight, grads)
        part, stats = self._descend(table.narrowed(state, rows), numbers, total, weight, grads)
        if self.averaging:
            # A row's average would lag by as long as the row has not been used.
            part.average[table.place] = part.params[table.place]
        return table.widened(part, state, rows), stats

    def _descend(
        self, state: DescentState, numbers: Numbers, total: Array, weight: Array, grads: Params
    ) -> tuple[DescentState, StepStats]:
        rate = self.optimizer.learning_rate(numbers, state.step) * state.plateau.scale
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
        return state.average if self.averaging else state.params

    def after_epoch(self, state: DescentState, cost: float) -> DescentState:
        if self.optimizer.schedule != "plateau":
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
    feed = FromBuckets(len(data)) if isinstance(data, list) else ByIndex()
    descent = Descent(
        skeleton,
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
    plateau = jax.tree.map(np.asarray, jax.jit(PLATEAU.init)(params[:1]))
    average = params if descent.averaging else []
    state = DescentState(params, average, moments, plateau, np.zeros((), np.int32), carried)
    return descent, devices.replicate(state), devices.replicate(Constants(numbers, rates, data))
