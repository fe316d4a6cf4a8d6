"""Optimizers and schedules. Their kind is static and their numbers are traced, so runs that
differ only in numbers share a compilation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from seqjax.training.config import OptimizerConfig

Numbers = dict[str, Any]

# optax counts the epochs without a better score; `patience` of them halve the rate.
PLATEAU = optax.contrib.reduce_on_plateau(factor=0.5, patience=2, rtol=1e-4)


def numbers_of(config: OptimizerConfig) -> Numbers:
    assert config.epochs and config.steps_per_epoch, "sized_for() fills these in"
    names = ["learning_rate", "momentum", "rho", "beta1", "beta2", "epsilon", "weight_decay"]
    numbers = {name: getattr(config, name) for name in [*names, "warmup_steps", "average"]}
    numbers["clip_norm"] = config.clip_norm or np.inf
    numbers["total_steps"] = config.epochs * config.steps_per_epoch
    return {name: np.asarray(value, np.float32) for name, value in numbers.items()}


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: str
    schedule: str
    nesterov: bool

    @classmethod
    def of(cls, config: OptimizerConfig) -> "Optimizer":
        return cls(config.optimizer, config.schedule, config.nesterov)

    def learning_rate(self, numbers: Numbers, step: Array) -> Array:
        """The rate at a step, before any reduction on a plateau."""
        if self.schedule != "cosine":
            return numbers["learning_rate"]
        # optax's own cosine schedule needs its step counts at trace time.
        warmup, total = numbers["warmup_steps"], numbers["total_steps"]
        rising = (step + 1) / (warmup + 1)
        falling = 0.5 + 0.5 * jnp.cos(jnp.pi * (step - warmup) / jnp.maximum(total - warmup, 1))
        return numbers["learning_rate"] * jnp.where(step < warmup, rising, falling)

    def transformation(self, numbers: Numbers, rate: Array) -> optax.GradientTransformation:
        adam = {"b1": numbers["beta1"], "b2": numbers["beta2"], "eps": numbers["epsilon"]}
        descent = {
            "sgd": lambda: optax.sgd(rate),
            "momentum": lambda: optax.sgd(rate, numbers["momentum"], self.nesterov),
            "rmsprop": lambda: optax.rmsprop(rate, numbers["rho"], numbers["epsilon"]),
            "adam": lambda: optax.adam(rate, **adam),
            "adamw": lambda: optax.adamw(
                rate, **adam, weight_decay=numbers["weight_decay"], mask=_matrices
            ),
        }[self.name]()
        return optax.chain(optax.clip_by_global_norm(numbers["clip_norm"]), descent)


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda param: param.ndim > 1, params)
