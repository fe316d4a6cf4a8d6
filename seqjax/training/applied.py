"""Flax modules taken apart, so that `jax.jit` sees only their arrays."""

import dataclasses
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array

from seqjax.training import devices

Params = list[Any]
_PRECISIONS = {"float32": "highest", "bfloat16": "bfloat16"}


def with_precision(precision: str | None) -> AbstractContextManager:
    """For the products that are traced inside it. None leaves the device's own."""
    return jax.default_matmul_precision(_PRECISIONS[precision]) if precision else nullcontext()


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


def call_size(examples: int, *sizes: int) -> int:
    """Of some rising batch sizes, the first that needs at most eight calls, or else the last."""
    return next((size for size in sizes if examples <= 8 * size), sizes[-1])


def count_parameters(model: nnx.Module) -> int:
    return sum(param.size for param in Skeleton.split(model)[1])


@dataclasses.dataclass(frozen=True)
class _Call:
    """Hashable, so that models of one shape share a compilation."""

    skeleton: Skeleton
    method: str
    precision: str | None

    def __call__(self, weights: tuple[Params, list[Array]], examples: Any) -> Any:
        with with_precision(self.precision):
            return getattr(self.skeleton.merge(*weights), self.method)(examples)


class Applied(NamedTuple):
    """A model with some weights, on the devices, in evaluation mode."""

    skeleton: Skeleton
    weights: tuple[Params, list[Array]]
    precision: str | None

    @classmethod
    def of(cls, model: nnx.Module, params: Params, precision: str | None = None) -> "Applied":
        skeleton, _, rates = Skeleton.split(model)
        return cls(skeleton, devices.replicate((params, rates)), precision)

    def model(self) -> Any:
        return self.skeleton.merge(*self.weights)

    def __call__(self, examples: Any, batch_size: int, method: str = "__call__") -> Any:
        call = _Call(self.skeleton, method, self.precision)
        return devices.map_batches(call, self.weights, examples, batch_size)
