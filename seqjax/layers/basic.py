"""Dense layers and dropout.

Randomness comes from a key for each example, so that an example's masks do not depend on the
rest of its batch or on the number of devices. Without keys, a layer is in evaluation mode.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Key

from seqjax.cells.cell import glorot
from seqjax.scan.precision import matmul

Keys = Key[Array, " batch"] | None


class Rate(nnx.Variable):
    """A number that is traced but not trained: runs that differ in it share a compilation."""


def branch(keys: Keys, label: int | Array) -> Keys:
    """Keys for one use, independent of those with another label."""
    return None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, label)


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
        return jax.vmap(lambda key: jax.random.bernoulli(key, kept, shape))(keys) / kept

    def __call__(self, x: Float[Array, "batch ..."], keys: Keys) -> Float[Array, "batch ..."]:
        mask = self.mask(keys, x.shape[1:])
        return x if mask is None else x * mask
