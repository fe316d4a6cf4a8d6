"""Dense layers and dropout.

Randomness comes from a key for each example, so that an example's masks do not depend on the
rest of its batch or on the number of devices.
"""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from seqjax.cells.cell import glorot
from seqjax.draws import Keys, uniform
from seqjax.scan.products import matmul


class Rate(nnx.Variable):
    """A number that is traced but not trained: runs that differ in it share a compilation."""


class Dense(nnx.Module):
    def __init__(
        self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1
    ) -> None:
        self.kernel = nnx.Param(glorot(rng, inputs, outputs) * np.float32(gain))
        self.bias = nnx.Param(np.zeros(outputs, np.float32))

    def __call__(self, x: Float[Array, "*batch in"]) -> Float[Array, "*batch out"]:
        y = matmul(x, self.kernel[...])
        return y + jnp.broadcast_to(self.bias[...], y.shape)


class Dropout(nnx.Module):
    def __init__(self, rate: float) -> None:
        self.rate = Rate(np.asarray(rate, np.float32)) if rate else None

    def mask(self, keys: Keys, shape: tuple[int, ...]) -> Float[Array, "batch ..."] | None:
        """Zero with probability `rate`, else 1 / (1 - rate). None if nothing is dropped."""
        if keys is None or self.rate is None:
            return None
        kept = 1 - self.rate[...]
        return jnp.where(uniform(keys, shape) < kept, 1 / kept, 0)

    def __call__(self, x: Float[Array, "batch ..."], keys: Keys) -> Float[Array, "batch ..."]:
        mask = self.mask(keys, x.shape[1:])
        return x if mask is None else x * mask
