"""Optimizers and schedules. Their kind is static and their hyperparameters are traced, so runs that
differ only in those share a compilation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from seqjax.base import user_code
from seqjax.base.errors import UserError
from seqjax.training.config import OptimizerConfig
from seqjax.training.muon import muon

Hyperparameters = dict[str, Any]
TRACED: tuple[str, ...] = (
    "learning_rate",
    "momentum",
    "rho",
    "beta1",
    "beta2",
    "epsilon",
    "weight_decay",
)
TRACED += ("warmup_steps", "average")
# A matrix with one of these in its path reads the input or gives the output, and is not hidden.
_NOT_HIDDEN = {"embedding", "table", "head", "scorer", "shortcut", "inputs", "outputs"}


def hyperparameters_of(config: OptimizerConfig) -> Hyperparameters:
    values = {name: getattr(config, name) for name in TRACED}
    values["clip_norm"] = config.clip_norm or np.inf
    values["total_steps"] = config.epochs * config.steps_per_epoch
    return {name: np.asarray(value, np.float32) for name, value in values.items()}


@dataclasses.dataclass(frozen=True)
class Optimizer:
    # A built-in's name, or a user's function or transformation with the values of its options.
    kind: Any
    options: tuple[tuple[str, Any], ...]
    schedule: str

    @classmethod
    def of(cls, config: OptimizerConfig) -> Optimizer:
        if not user_code.is_user_code(config.optimizer):
            return cls(config.optimizer, (("nesterov", config.nesterov),), config.schedule)
        made = user_code.load(config.optimizer)
        names = user_code.parameters_of(made).keys() & set(config.names()) - {"learning_rate"}
        return cls(made, tuple((n, getattr(config, n)) for n in sorted(names)), config.schedule)

    def learning_rate(self, h: Hyperparameters, step: Array) -> Array:
        """The rate at a step, before any reduction on a plateau."""
        if self.schedule not in ("cosine", "linear"):
            return h["learning_rate"]
        # optax's own schedules need their step counts at trace time.
        warmup = h["warmup_steps"]
        done = (step - warmup) / jnp.maximum(h["total_steps"] - warmup, 1)
        falling = 1 - done if self.schedule == "linear" else 0.5 + 0.5 * jnp.cos(jnp.pi * done)
        return h["learning_rate"] * jnp.where(step < warmup, (step + 1) / (warmup + 1), falling)

    def transformation(
        self, h: Hyperparameters, rate: Array
    ) -> optax.GradientTransformationExtraArgs:
        made = self.kind
        if isinstance(made, str):
            made = _built_in(made, h, rate, **dict(self.options))
        elif callable(made):
            made = user_code.call(made, dict(self.options), learning_rate=rate)
        if not isinstance(made, optax.GradientTransformation):
            raise UserError(
                "--optimizer must be an optax transformation, or a function giving one."
            )
        return optax.with_extra_args_support(made)


def _built_in(name: str, h: Hyperparameters, rate: Array, nesterov: bool) -> Any:
    betas, decay = {"b1": h["beta1"], "b2": h["beta2"]}, {"weight_decay": h["weight_decay"]}
    adam, of_matrices = betas | {"eps": h["epsilon"]}, decay | {"mask": _are_matrices}
    adamw = optax.adamw(rate, **adam, **of_matrices)
    return {
        "sgd": optax.sgd(rate),
        "momentum": optax.sgd(rate, h["momentum"], nesterov),
        "rmsprop": optax.rmsprop(rate, h["rho"], h["epsilon"]),
        "adam": optax.adam(rate, **adam),
        "adamw": adamw,
        "muon": optax.partition({True: muon(rate, **decay), False: adamw}, _are_hidden_matrices),
        "lion": optax.lion(rate, **betas, **of_matrices),
        "lamb": optax.lamb(rate, **adam, **of_matrices),
        "adagrad": optax.adagrad(rate, eps=h["epsilon"]),
        "adafactor": optax.adafactor(rate),
    }[name]


def _are_matrices(params: Any) -> Any:
    return jax.tree.map(lambda param: param.ndim > 1, params)


def _are_hidden_matrices(params: Any) -> Any:
    def is_hidden(path: Any, param: Array) -> bool:
        return param.ndim == 2 and _NOT_HIDDEN.isdisjoint(entry.key for entry in path)

    return jax.tree.map_with_path(is_hidden, params)
