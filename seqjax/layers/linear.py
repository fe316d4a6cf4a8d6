"""Flax's linear layer with this library's products, and weights that are drawn with NumPy."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from seqjax.cells.parts import glorot
from seqjax.scan.products import matmul


def drawn(draw: Callable[[np.random.Generator], Any], key: Array) -> Any:
    """What `draw` makes of a generator seeded by the key. JAX would compile each shape."""

    def on_host(seed: Any) -> Any:
        return draw(np.random.default_rng(np.asarray(seed)))

    seed = jax.random.key_data(key)
    if not isinstance(seed, jax.core.Tracer):
        return on_host(seed)
    return jax.pure_callback(on_host, on_host([0]), seed, vmap_method="sequential")


def linear(inputs: int, outputs: int, rngs: nnx.Rngs, gain: float = 1) -> nnx.Linear:
    """Glorot-uniform, times `gain`."""

    def kernel(key: Array, *_: Any) -> Array:
        return np.float32(gain) * drawn(lambda rng: glorot(rng, inputs, outputs), key)

    def bias(*_: Any) -> Any:
        return np.zeros(outputs, np.float32)

    return nnx.Linear(
        inputs, outputs, kernel_init=kernel, bias_init=bias, dot_general=_product, rngs=rngs
    )


def _product(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return matmul(x, kernel)
