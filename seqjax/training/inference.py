"""A model in evaluation mode, applied to any number of examples on all devices."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from seqjax.training import devices
from seqjax.training.weights import (
    Weights,
    checked,
    merge,
    replaced,
    split,
    weights_of,
    with_precision,
)


def call_size(examples: int, *sizes: int) -> int:
    """Of some rising batch sizes, the first that needs at most eight calls, or else the last."""
    return next((size for size in sizes if examples <= 8 * size), sizes[-1])


class Inference:
    def __init__(
        self, model: nnx.Module, weights: Weights | None = None, precision: str | None = None
    ) -> None:
        """Without `weights`, the model's own."""
        self.graphdef, *trees = split(model)
        self.weights = weights_of(model)
        if weights is not None:
            self.weights = checked(weights, self.weights, "The checkpoint")
        self.variables = devices.replicate([replaced(tree, self.weights) for tree in trees])
        self.precision = precision

    def __call__(self, examples: Any, batch_size: int, method: str = "__call__") -> Any:
        call = _Call(self.graphdef, method, self.precision)
        return devices.map_batches(call, self.variables, examples, batch_size)

    def model(self) -> Any:
        """With these weights, on the default device."""
        return _in_evaluation(
            self.graphdef, jax.tree.map(jnp.array, jax.device_get(self.variables))
        )


def _in_evaluation(graphdef: nnx.GraphDef, variables: list[dict]) -> Any:
    key = jax.random.wrap_key_data(jnp.zeros(2, jnp.uint32), impl="threefry2x32")
    model = merge(graphdef, variables[0], variables[1], key)
    model.eval()
    return model


@dataclasses.dataclass(frozen=True)
class _Call:
    """Hashable, so that models of one shape share a compilation."""

    graphdef: nnx.GraphDef
    method: str
    precision: str | None

    def __call__(self, variables: list[dict], examples: Any) -> Any:
        model = _in_evaluation(self.graphdef, variables)
        with with_precision(self.precision):
            return getattr(model, self.method)(examples)
