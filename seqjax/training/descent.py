"""Builds the loop's `update` from a model, a loss and an optimizer."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, Key

from seqjax.training import devices
from seqjax.training.chunks import StepStats
from seqjax.training.config import OptimizerConfig
from seqjax.training.optimizers import PLATEAU, Numbers, Optimizer, numbers_of

# loss(model, data, examples, keys) -> (sum, weight). An example of -1 is padding, of no weight.
Loss = Callable[[Any, Any, Array, Array], tuple[Array, Array]]
Params = list[Array]


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """A model without its arrays. Models of one shape have equal skeletons."""

    graph: nnx.GraphDef
    params: Any
    rates: Any

    @classmethod
    def split(cls, model: nnx.Module) -> tuple["Skeleton", Params, list[Array]]:
        graph, *states = nnx.split(model, nnx.Param, ...)
        (params, params_tree), (rates, rates_tree) = map(jax.tree.flatten, states)
        return cls(graph, params_tree, rates_tree), params, rates

    def merge(self, params: Params, rates: list[Array]) -> Any:
        return nnx.merge(self.graph, self.params.unflatten(params), self.rates.unflatten(rates))


class DescentState(NamedTuple):
    params: Params
    average: Params
    moments: Any
    plateau: Any
    step: Any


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

    def update(
        self,
        state: DescentState,
        constants: Constants,
        examples: Int[Array, " share"],
        key: Key[Array, ""],
    ) -> tuple[DescentState, StepStats]:
        numbers, rates, data = constants
        places = jax.lax.axis_index(devices.AXIS) * len(examples) + jnp.arange(len(examples))
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, places)

        def loss(params: Params) -> tuple[Array, Array]:
            return self.loss(self.skeleton.merge(params, rates), data, examples, keys)

        # As one vector, since CPU devices wait for each other once for every array.
        local, unravel = ravel_pytree(jax.value_and_grad(loss, has_aux=True)(state.params))
        (total, weight), grads = unravel(jax.lax.psum(local, devices.AXIS))
        grads = [grad / jnp.where(weight > 0, weight, 1) for grad in grads]

        rate = self.optimizer.learning_rate(numbers, state.step) * state.plateau.scale
        transformation = self.optimizer.transformation(numbers, rate)
        changes, moments = transformation.update(grads, state.moments, state.params)
        params = optax.apply_updates(state.params, changes)
        # Early on the average is short, so that it forgets the initial weights.
        decay = jnp.minimum(numbers["average"], state.step / (state.step + 9))
        average = (
            optax.incremental_update(params, state.average, 1 - decay) if self.averaging else []
        )
        state = DescentState(params, average, moments, state.plateau, state.step + 1)
        return state, StepStats(total, weight, optax.tree.norm(grads), rate)

    def weights(self, state: DescentState) -> Params:
        return state.average if self.averaging else state.params

    def after_epoch(self, state: DescentState, score: float) -> DescentState:
        if self.optimizer.schedule != "plateau":
            return state
        _, plateau = PLATEAU.update((), state.plateau, value=score)
        return state._replace(plateau=plateau)


def start_descent(
    model: nnx.Module, loss: Loss, data: Any, config: OptimizerConfig
) -> tuple[Descent, DescentState, Constants]:
    skeleton, params, rates = Skeleton.split(model)
    descent = Descent(skeleton, loss, Optimizer.of(config), config.average > 0)
    numbers = numbers_of(config)
    # Every optimizer's moments start at zero; making them from shapes compiles nothing.
    transformation = descent.optimizer.transformation(numbers, numbers["learning_rate"])
    shapes = jax.eval_shape(transformation.init, params)
    moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    plateau = jax.tree.map(np.asarray, jax.jit(PLATEAU.init)(params[:1]))
    average = params if descent.averaging else []
    state = DescentState(params, average, moments, plateau, np.zeros((), np.int32))
    return descent, devices.replicate(state), devices.replicate(Constants(numbers, rates, data))
