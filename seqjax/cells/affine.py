"""The short way to write a cell whose weights are all in affine maps of its input and state."""

import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from seqjax.cells.cell import Cell, Product, State, Weights
from seqjax.cells.parts import glorot, orthogonal


@dataclasses.dataclass(frozen=True)
class Affine:
    """A learned map W [x, h] + b.

    `reads` lists its arguments: x is as wide as the input, h as wide as the state. It returns
    one block of `hidden` numbers for each entry of `biases`, which is that block's first bias.
    """

    reads: Literal["x", "h", "xh"]
    biases: tuple[float, ...] = (0,)

    def __post_init__(self) -> None:
        if self.reads not in ("x", "h", "xh"):
            raise ValueError(f"A map reads 'x', 'h' or 'xh', not {self.reads!r}.")
        object.__setattr__(self, "biases", tuple(self.biases))


@dataclasses.dataclass(frozen=True, kw_only=True)
class AffineCell(Cell):
    """Its weights are, for each map, a "bias" and a matrix for "x", for "h" or for both."""

    maps: tuple[tuple[str, Affine], ...]
    initial: tuple[float, ...]
    output: int

    def initial_weights(self, features: int, hidden: int, rng: np.random.Generator) -> Weights:
        return self.init(self.maps, features, hidden, rng)  # type: ignore[return-value]

    def initial_state(self, weights: Weights, batch: int) -> State:
        name, affine = self.maps[0]
        shape = batch, len(weights[name]["bias"]) // len(affine.biases)
        return tuple(
            jnp.full(shape, value, jnp.result_type(weights[name]["bias"])) for value in self.initial
        )

    def split(self, weights: Weights) -> tuple[dict[str, Array], dict[str, Any]]:
        """Each map is one matrix [W_x; W_h; b], so that it costs one product a step."""
        return {
            n: jnp.vstack([weights[n][p] for p in (*a.reads, "bias")]) for n, a in self.maps
        }, {}

    def apply(
        self, product: Product, drop: Callable, params: dict, state: State, x: Array, key: Any
    ) -> tuple[State, Array]:
        def times(name: str, reads: str, *arguments: Array) -> Array:
            if len(arguments) != len(reads):
                raise TypeError(
                    f"The map {name} reads {reads!r}, so it takes {len(reads)} arguments."
                )
            parts = [
                drop(v) if kind == "h" else v for kind, v in zip(reads, arguments, strict=True)
            ]
            return product(name, [*parts, jnp.ones(1, state[0].dtype)])

        maps = {name: functools.partial(times, name, affine.reads) for name, affine in self.maps}
        new = self._call(self.step, SimpleNamespace(**maps), state, x)
        if not isinstance(new, tuple) or len(new) != len(state):
            raise TypeError(f"A step must return a tuple of {len(state)} vectors.")
        return new, new[self.output]


def cell(
    *, initial: tuple[float, ...] = (0,), output: int = 0, **maps: Affine
) -> Callable[[Callable], AffineCell]:
    """Makes a cell of `step(maps, state, x) -> state`.

    The state is a tuple with a vector for each entry of `initial`, which fills it at the start.
    `output` says which of them the next layer sees.
    """
    parts: dict = {"maps": tuple(maps.items()), "initial": tuple(initial), "output": output}
    return lambda step: AffineCell(_draw, step, **parts)


def _draw(maps: tuple, features: int, hidden: int, rng: np.random.Generator) -> Any:
    """Glorot-uniform input matrices, and an orthogonal recurrent matrix for each block."""
    weights: Weights = {}
    for name, affine in maps:
        weights[name] = {"bias": np.repeat(affine.biases, hidden).astype(np.float32)}
        if "x" in affine.reads:
            weights[name]["x"] = glorot(rng, features, hidden * len(affine.biases))
        if "h" in affine.reads:
            weights[name]["h"] = np.hstack([orthogonal(rng, hidden) for _ in affine.biases])
    return weights
