"""What a cell is: a function that draws its weights, and a pure step on one example."""

import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.base import user_code

# Any tree of arrays.
State = Any
Weights = dict[str, Any]
# From a matrix's name and some vectors to the product of the matrix with them all, end to end.
Product = Callable[[str, list[Array]], Array]


@dataclasses.dataclass(frozen=True)
class Cell:
    """`init(key, features, hidden)` gives matrices by name, other parameters by name, and the first
    state. `step(p, state, x, key)` gives the next state and the output.

    In the step, `p.name(v)` multiplies by a matrix, and other entries of `p` are the parameters.
    The key is None in evaluation. A further argument of either, with a default, is an option.
    """

    init: Callable[..., tuple[dict, dict, State]]
    step: Callable[..., Any]
    # Whether it only hands its state to the recurrences of `cells.recurrences`.
    linear: bool = False
    block: str = "plain"
    chosen: tuple[tuple[str, Any], ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        return user_code.options_of(self.init) | user_code.options_of(self.step) | dict(self.chosen)

    def with_options(self, **values: Any) -> Self:
        for name in values.keys() - self.options.keys():
            raise TypeError(f"The cell has no option {name}.")
        return dataclasses.replace(self, chosen=tuple(sorted((self.options | values).items())))

    def initial_weights(self, features: int, hidden: int, rng: np.random.Generator) -> Weights:
        """Its `state` is the first state. That is kept with the weights, but is not trained."""
        with jax.ensure_compile_time_eval():
            words: Any = rng.integers(2**32, size=2, dtype=np.uint32)
            key = jax.random.wrap_key_data(words, impl="threefry2x32")
            matrices, params, state = self._call(self.init, key, features, hidden)
        weights = {"matrices": dict(matrices), "params": dict(params), "state": state}
        weights = jax.tree.map(_single_precision, weights)
        for name, matrix in weights["matrices"].items():
            if np.ndim(matrix) not in (2, 3) or name in params:
                raise TypeError(f"The matrix {name} needs a name of its own, and 2 or 3 axes.")
        if any(w.dtype.kind != "f" for w in jax.tree.leaves(weights | {"state": None})):
            raise TypeError("Weights must be real numbers. Keep a complex one as its two parts.")
        return weights

    def initial_state(self, weights: Weights, batch: int) -> State:
        return jax.tree.map(lambda s: jnp.broadcast_to(s, (batch, *s.shape)), weights["state"])

    def split(self, weights: Weights) -> tuple[dict[str, Array], dict[str, Any]]:
        """The matrices, and the other parameters."""
        return weights["matrices"], weights["params"]

    def apply(
        self, product: Product, drop: Callable, params: dict, state: State, x: Array, key: Any
    ) -> tuple[State, Array]:
        """One step. `drop` is recurrent dropout, for a state that goes into a product as it is."""
        leaves = jax.tree.leaves(state)

        def times(name: str, *parts: Array) -> Array:
            if parts[0].ndim > 1:
                return jnp.stack([times(name, *rows) for rows in zip(*parts, strict=True)])
            if any(map(jnp.iscomplexobj, parts)):
                return times(name, *map(jnp.real, parts)) + 1j * times(name, *map(jnp.imag, parts))
            return product(name, [drop(v) if any(v is s for s in leaves) else v for v in parts])

        return self._call(self.step, _Bound(times, params), state, x, key)

    def _call(self, function: Callable, *arguments: Any) -> Any:
        taken = user_code.parameters_of(function)
        return function(*arguments, **{n: v for n, v in self.options.items() if n in taken})


class _Bound(SimpleNamespace):
    """`p`. A name that is no parameter's is a matrix's."""

    def __init__(self, times: Callable, params: dict) -> None:
        super().__init__(**params, _times=times)

    def __getattr__(self, name: str) -> Callable:
        return functools.partial(self._times, name)


def _single_precision(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(
        {"f": np.float32, "c": np.complex64, "i": np.int32}.get(array.dtype.kind, array.dtype)
    )
