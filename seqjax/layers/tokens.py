"""From tokens to vectors, and back to a score for each token."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.layers.linear import drawn, linear
from seqjax.scan.inputs import Lookup
from seqjax.scan.products import matmul, transposed


class Embedding(nnx.Module):
    """Its rows start small enough to score tokens with, and are scaled up when they are read."""

    def __init__(self, size: int, width: int, rngs: nnx.Rngs) -> None:
        table = drawn(
            lambda rng: rng.normal(0, width**-0.5, (size, width)).astype("f"), rngs.params()
        )
        self.table = nnx.Param(table)

    def __call__(self, ids: Int[Array, "batch time"]) -> Lookup:
        return Lookup(self.scaled(), ids)

    def scaled(self) -> Float[Array, "row width"]:
        table = jnp.asarray(self.table[...])
        return table * table.shape[1] ** 0.5


class Scorer(nnx.Module):
    """Logits over a vocabulary. Tied, it scores with the embedding. Press and Wolf 2017."""

    def __init__(self, width: int, embedding: Embedding, tied: bool, rngs: nnx.Rngs) -> None:
        size, narrow = embedding.table.get_value().shape
        self.bias = nnx.Param(np.zeros(size, np.float32)) if tied else None
        self.dense = (
            None if tied and width == narrow else linear(width, narrow if tied else size, rngs)
        )

    def __call__(self, x: Float[Array, "*row width"], embedding: Embedding) -> Array:
        x = x if self.dense is None else self.dense(x)
        if self.bias is None:
            return x
        logits = matmul(x, transposed(embedding.table[...]))
        return logits + jnp.broadcast_to(self.bias[...], logits.shape)


def cross_entropy(logits: Array, wanted: Array, smoothing: Array | float = 0) -> Array:
    """For each token, with a share of the target spread over the vocabulary."""
    highest = jax.lax.stop_gradient(logits.max(-1, keepdims=True))
    total = jnp.log(jnp.exp(logits - highest).sum(-1)) + highest[..., 0]
    is_wanted = wanted[..., None] == jax.lax.broadcasted_iota(int, logits.shape, logits.ndim - 1)
    return total - (logits * (is_wanted * (1 - smoothing) + smoothing / logits.shape[-1])).sum(-1)
