"""One vector for a sequence, from one for each step. Padding has no say; no steps give zeros."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.layers.linear import linear

Steps = Float[Array, "batch time width"]
Mask = Bool[Array, "batch time"]
Pooled = Float[Array, "batch width"]


def mean_pool(steps: Steps, mask: Mask) -> Pooled:
    return jnp.where(mask[..., None], steps, 0).sum(1) / jnp.maximum(mask.sum(1, keepdims=True), 1)


def max_pool(steps: Steps, mask: Mask) -> Pooled:
    highest = jnp.where(mask[..., None], steps, -jnp.inf).max(1)
    return jnp.where(mask.any(1, keepdims=True), highest, 0)


def masked_softmax(scores: Array, mask: Array) -> Array:
    return jax.nn.softmax(jnp.where(mask, scores, -1e30)) * mask


class AttentionPool(nnx.Module):
    """A mean whose weights are softmax(v . tanh(W h + b)). Yang et al. 2016."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.view, self.score = linear(width, width // 2 + 1, rngs), linear(width // 2 + 1, 1, rngs)

    def __call__(self, steps: Steps, mask: Mask) -> Pooled:
        weights = masked_softmax(self.score(jnp.tanh(self.view(steps)))[..., 0], mask)
        return (weights[..., None] * steps).sum(1)
