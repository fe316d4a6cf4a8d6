"""Dropout whose masks are a hash of key and place, after SplitMix (Steele et al. 2014).

On a CPU, each use of `jax.random` is a loop that is compiled apart and that nothing fuses with. In
training, a key's second word numbers the share of the batch that a device has. So an example's
masks do not depend on the number of devices.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.layers.variables import Hyperparameter

# Odd, and different, so that the labels have nothing to do with the draws.
_LABEL_STRIDE, _DRAW_STRIDE = np.uint32(0x9E3779B9), np.uint32(0x6A09E667)


def hashed(seed: Any, label: Any) -> Array:
    """A seed for one use, independent of those with another label. The two broadcast."""
    return _mixed(jnp.uint32(seed) + (jnp.uint32(label) + 1) * _LABEL_STRIDE)


def uniform(key: Array, label: Any, shape: tuple[int, ...], rows: Any = None) -> Array:
    """From 0 up to 1. The first axis has the examples, or else these `rows` of a table."""
    seed, share = jax.random.key_data(key)[:2]
    if rows is None:
        rows, shape = share * shape[0] + np.arange(shape[0], dtype=np.uint32), shape[1:]
    seeds = hashed(hashed(seed, label), rows).reshape(rows.shape + (1,) * len(shape))
    counters = jnp.arange(1, math.prod(shape) + 1, dtype=jnp.uint32).reshape(shape) * _DRAW_STRIDE
    bits = _mixed(seeds + counters[(None,) * rows.ndim])
    return (bits >> 8).astype(jnp.int32) * np.float32(2**-24)


class Dropout(nnx.Module):
    """As `nnx.Dropout`. Its rate is traced, so runs that differ only in it share a compilation."""

    def __init__(self, rate: float, rngs: nnx.Rngs) -> None:
        self.rate = Hyperparameter(np.asarray(rate, np.float32)) if rate else None
        self.rngs = rngs["dropout"].fork() if rate else None
        self.deterministic = False

    @property
    def is_active(self) -> bool:
        return self.rate is not None and not self.deterministic

    def mask(
        self,
        shape: tuple[int, ...],
        key: Any = None,
        label: Any = 0,
        rows: Int[Array, "..."] | None = None,
    ) -> Float[Array, "..."] | None:
        """Zero with probability `rate`, else 1 / (1 - rate). None if nothing is dropped."""
        if self.rate is None or self.rngs is None or self.deterministic:
            return None
        if key is None:
            key, label = self.rngs.key[...], self.rngs.count[...]
            self.rngs.count[...] += 1
        kept = 1 - self.rate[...]
        return jnp.where(uniform(key, label, shape, rows) < kept, 1 / kept, 0)

    def __call__(self, x: Array, key: Any = None, label: Any = 0) -> Array:
        mask = self.mask(x.shape, key, label)
        return x if mask is None else x * mask.astype(x.dtype)


class Keys(nnx.Module):
    """JAX keys in training, and None in evaluation."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.rngs, self.deterministic = rngs["dropout"].fork(), False

    def __call__(self, key: Any = None, label: Any = 0) -> Array | None:
        if self.deterministic:
            return None
        return self.rngs() if key is None else jax.random.fold_in(key, label)


def _mixed(x: Array) -> Array:
    """MurmurHash3's finaliser: every bit of the result depends on every bit of x."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16
