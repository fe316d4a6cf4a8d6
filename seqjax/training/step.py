"""The train step: any model, loss and optimizer, data-parallel over the devices."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array

from seqjax.scan.products import on_cpu
from seqjax.training import devices
from seqjax.training.batches import Batches
from seqjax.training.chunks import StepStats
from seqjax.training.config import OptimizerConfig
from seqjax.training.optimizers import Hyperparameters, Optimizer, hyperparameters_of
from seqjax.training.weights import merge, split, with_precision

# loss_fn(model, batch, key, carry) -> (total, weight, carry). The loss is total / weight, each
# summed over all devices. The carry is what each row of a batch passes to the same row of the next.
LossFn = Callable[[Any, Any, Array, Any], tuple[Array, Array, Any]]
_MICROBATCH = 64


class TrainState(NamedTuple):
    params: dict
    opt_state: optax.OptState
    # The moving average of the parameters, or None.
    ema: dict | None
    carry: Any
    step: Any


class Constants(NamedTuple):
    """What every step reads and none changes."""

    hyperparameters: Hyperparameters
    # The model's, other than its parameters.
    variables: dict
    data: Any


@dataclasses.dataclass(frozen=True)
class TrainStep:
    graphdef: nnx.GraphDef
    loss_fn: LossFn
    optimizer: Optimizer
    gather: Callable | None
    precision: str | None
    shapes: int
    microbatched: bool
    most_steps = 128

    def __call__(
        self,
        state: TrainState,
        constants: Constants,
        row: Array,
        shape: int,
        seed: Array,
        scale: Array,
    ) -> tuple[TrainState, StepStats]:
        if self.gather:
            return self._step(state, constants, row, seed, scale)
        examples, rows = jax.tree.map(lambda array: array[row[1]], constants.data[shape])
        if rows is None:
            return self._step(state, constants, examples, seed, scale)
        # Sparse updates: the step sees only these rows of the table, and of its moments.
        part = _map_tables(lambda table: table.at[rows].get(mode="clip"), state)
        part, stats = self._step(part, constants, examples, seed, scale)
        if part.ema:  # A row's average would lag by as long as the row has not been used.
            part.ema["table"] = part.params["table"]
        return _map_tables(lambda new, old: old.at[rows].set(new, mode="drop"), part, state), stats

    def _step(
        self, state: TrainState, constants: Constants, examples: Any, seed: Array, scale: Array
    ) -> tuple[TrainState, StepStats]:
        h = constants.hyperparameters
        with with_precision(self.precision):
            total, weight, grads, carry = self._sums(state, constants, examples, seed)
        sums, unravel = devices.summed((total, weight, grads))
        total, weight = sums[:2]
        share = 1 / jnp.where(weight > 0, weight, 1)
        norm = jnp.linalg.norm(sums[2:]) * share
        clipped = jnp.where(norm > h["clip_norm"], h["clip_norm"] / norm, 1)
        grads = unravel(sums * (share * clipped))[2]

        rate = self.optimizer.learning_rate(h, state.step) * scale
        optimizer = self.optimizer.transformation(h, rate)
        with with_precision(self.precision):
            updates, opt_state = optimizer.update(
                grads, state.opt_state, state.params, value=total * share
            )
        params = optax.apply_updates(state.params, updates)
        # Early on the average is short, so that it forgets the initial weights.
        decay = jnp.minimum(h["average"], state.step / (state.step + 9))
        ema = state.ema and optax.incremental_update(params, state.ema, 1 - decay)
        stats = StepStats(total, weight, norm, rate)
        return TrainState(params, opt_state, ema, carry, state.step + 1), stats

    def _sums(self, state: TrainState, constants: Constants, examples: Any, seed: Array) -> tuple:
        """The loss, its weight and its gradient on this device's share, and the whole new carry."""
        progress = state.step / constants.hyperparameters["total_steps"]

        def loss(params: dict, examples: Any, share: Array, carry: Any) -> tuple[Array, Any]:
            words = jnp.stack([seed, share.astype(jnp.uint32)])
            key = jax.random.wrap_key_data(words, impl="threefry2x32")
            model = merge(self.graphdef, params, constants.variables, key, progress)
            model.train()
            batch = self.gather(constants.data, examples) if self.gather else examples
            total, weight, carry = self.loss_fn(model, batch, key, carry)
            return total, (jnp.float32(weight), carry)

        def sums(examples: Any, share: Array, carry: Any = None) -> tuple:
            found, grads = jax.value_and_grad(loss, has_aux=True)(
                state.params, examples, share, carry
            )
            return found[0], found[1][0], grads, found[1][1]

        device, count = jax.lax.axis_index(devices.AXIS), devices.mesh().size
        if self.microbatched and on_cpu() and len(examples) > 4 * _MICROBATCH * count:
            # A CPU takes a long batch a piece at a time, so that its work stays in the cache.
            padded = jnp.pad(
                examples, (0, -len(examples) % (_MICROBATCH * count)), constant_values=-1
            )
            pieces = padded.reshape(count, -1, _MICROBATCH)[device]
            shares = device * len(pieces) + jnp.arange(len(pieces))
            return optax.microbatch(lambda e, s: sums(e[0], s[0]), (0, 1), 1)(pieces, shares)
        *found, carry = sums(devices.own_share(examples), device, devices.own_share(state.carry))
        return *found, devices.joined_shares(carry, state.carry)


def make_step(
    model: nnx.Module, loss_fn: LossFn, batches: Batches, config: OptimizerConfig, carry: Any = None
) -> tuple[TrainStep, TrainState, Constants]:
    """With its first state, on the devices."""
    graphdef, params, variables = split(model)
    optimizer, h = Optimizer.of(config), hyperparameters_of(config)
    shapes = 1 if batches.gather else len(batches.data)
    microbatched = bool(batches.gather) and not batches.load and carry is None
    step = TrainStep(
        graphdef, loss_fn, optimizer, batches.gather, config.precision, shapes, microbatched
    )
    constants = devices.replicate(Constants(h, variables, batches.data))
    params = devices.replicate(params)
    opt_state = devices.on_every_device(_Init(optimizer))(params, constants.hyperparameters)
    ema, rest = params if config.average else None, devices.replicate((carry, np.int32(0)))
    return step, TrainState(params, opt_state, ema, *rest), constants


@dataclasses.dataclass(frozen=True)
class _Init:
    optimizer: Optimizer

    def __call__(self, params: dict, h: Hyperparameters) -> optax.OptState:
        return self.optimizer.transformation(h, h["learning_rate"]).init(params)


def _map_tables(change: Callable, *trees: Any) -> Any:
    def at(path: Any, first: Array, *others: Array) -> Array:
        return change(first, *others) if getattr(path[-1], "key", "") == "table" else first

    return jax.tree.map_with_path(at, *trees)
