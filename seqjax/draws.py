"""Random numbers for training: a hash of key and counter, after SplitMix (Steele et al. 2014).

On a CPU, each use of `jax.random` is a loop that is compiled apart and that nothing fuses with.
This is a few operations on each number. A key is one uint32.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

# A key for each example. Without them, a layer is in evaluation mode.
Keys = UInt32[Array, " batch"] | None
# Odd, and different, so that a key's branches have nothing to do with its draws.
_BRANCH_STRIDE, _DRAW_STRIDE = np.uint32(0x9E3779B9), np.uint32(0x6A09E667)


def key_of(seed: Any) -> UInt32[Array, ""]:
    return _mixed(jnp.asarray(seed, jnp.uint32))


def branch(keys: Any, label: Any) -> Any:
    """Keys for one use, independent of those with another label. Keys and labels broadcast."""
    if keys is None:
        return None
    return _mixed(keys + (jnp.asarray(label, jnp.uint32) + 1) * _BRANCH_STRIDE)


def bits(keys: Any, shape: tuple[int, ...] = ()) -> UInt32[Array, "..."]:
    counters = jnp.arange(1, math.prod(shape) + 1, dtype=jnp.uint32).reshape(shape) * _DRAW_STRIDE
    return _mixed(keys.reshape(keys.shape + (1,) * len(shape)) + counters[(None,) * keys.ndim])


def uniform(keys: Any, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """From 0 up to 1, in an array of this shape for each key."""
    return (bits(keys, shape) >> 8).astype(jnp.int32) * np.float32(2**-24)


def _mixed(x: Array) -> Array:
    """MurmurHash3's finaliser: every bit of the result depends on every bit of x."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16
