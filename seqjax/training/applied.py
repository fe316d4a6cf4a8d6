"""Flax modules taken apart, so that `jax.jit` sees only their arrays."""

import dataclasses
from typing import Any, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array

from seqjax.training import devices

Params = list[Any]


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


def count_parameters(model: nnx.Module) -> int:
    return sum(param.size for param in Skeleton.split(model)[1])


@dataclasses.dataclass(frozen=True)
class _Call:
    """Hashable, so that models of one shape share a compilation."""

    skeleton: Skeleton
    method: str

    def __call__(self, weights: tuple[Params, list[Array]], examples: Any) -> Any:
        return getattr(self.skeleton.merge(*weights), self.method)(examples)


class Applied(NamedTuple):
    """A model with some weights, on the devices, in evaluation mode."""

    skeleton: Skeleton
    weights: tuple[Params, list[Array]]

    @classmethod
    def of(cls, model: nnx.Module, params: Params) -> "Applied":
        skeleton, _, rates = Skeleton.split(model)
        return cls(skeleton, devices.replicate((params, rates)))

    def model(self) -> Any:
        return self.skeleton.merge(*self.weights)

    def __call__(self, examples: Any, batch_size: int, method: str = "__call__") -> Any:
        return devices.map_batches(_Call(self.skeleton, method), self.weights, examples, batch_size)
