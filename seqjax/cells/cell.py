"""What a cell is: a pure step on one example, and the affine maps that it declares."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

State = tuple[Array, ...]
Step = Callable[[Any, State, Array], State]
# For each map, its "bias" and a matrix for each argument that it reads: "x", "h" or both.
Weights = dict[str, dict[str, Any]]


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


@dataclasses.dataclass(frozen=True)
class Cell:
    step: Step
    maps: tuple[tuple[str, Affine], ...]
    initial: tuple[float, ...]
    output: int

    def initial_state(self, batch: int, hidden: int, dtype: Any = np.float32) -> State:
        return tuple(jnp.full((batch, hidden), value, dtype) for value in self.initial)

    def initial_weights(self, features: int, hidden: int, rng: np.random.Generator) -> Weights:
        """Glorot-uniform input matrices, and an orthogonal recurrent matrix for each block."""
        weights: Weights = {}
        for name, affine in self.maps:
            weights[name] = {"bias": np.repeat(affine.biases, hidden).astype(np.float32)}
            if "x" in affine.reads:
                weights[name]["x"] = glorot(rng, features, hidden * len(affine.biases))
            if "h" in affine.reads:
                weights[name]["h"] = np.hstack([orthogonal(rng, hidden) for _ in affine.biases])
        return weights


def cell(
    *, initial: tuple[float, ...] = (0,), output: int = 0, **maps: Affine
) -> Callable[[Step], Cell]:
    """Makes a cell of `step(maps, state, x) -> state`.

    The state is a tuple with a vector for each entry of `initial`, which fills it at the start.
    `output` says which of them the next layer sees. The step calls each of its maps once.
    """
    return lambda step: Cell(step, tuple(maps.items()), tuple(initial), output)


# Weights are drawn with NumPy: nothing is compiled for it, and every device gets the same.
def glorot(rng: np.random.Generator, inputs: int, outputs: int) -> Float[np.ndarray, "in out"]:
    limit = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-limit, limit, (inputs, outputs)).astype(np.float32)


def orthogonal(rng: np.random.Generator, size: int) -> Float[np.ndarray, "size size"]:
    q, r = np.linalg.qr(rng.standard_normal((size, size)))
    return (q * np.sign(np.diag(r))).astype(np.float32)
