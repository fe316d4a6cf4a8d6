"""What several cells are made of. Weights are drawn with NumPy, so that nothing is compiled."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def sigmoid(x: Array) -> Array:
    """The logistic function through tanh, which XLA computes faster than exp and a division."""
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def rms_norm(x: Array) -> Array:
    """Over the last axis, and without a gain."""
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def layer_norm(x: Array) -> Array:
    return rms_norm(x - x.mean(-1, keepdims=True))


def generator(key: Array) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def glorot(rng: np.random.Generator, inputs: int, outputs: int) -> Float[np.ndarray, "in out"]:
    limit = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-limit, limit, (inputs, outputs)).astype(np.float32)


def glorots(rng: np.random.Generator, inputs: int, **outputs: int) -> dict[str, np.ndarray]:
    return {name: glorot(rng, inputs, size) for name, size in outputs.items()}


def orthogonal(rng: np.random.Generator, size: int) -> Float[np.ndarray, "size size"]:
    q, r = np.linalg.qr(rng.standard_normal((size, size)))
    return (q * np.sign(np.diag(r))).astype(np.float32)
