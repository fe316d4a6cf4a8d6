"""A decoder's view of the encoder's steps."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.layers.linear import drawn, linear
from seqjax.layers.pooling import masked_softmax


class Memory(NamedTuple):
    keys: Float[Array, "batch source key"]
    values: Float[Array, "batch source width"]
    mask: Bool[Array, "batch source"]


class Attention(nnx.Module):
    """additive: v . tanh(W q + U h), Bahdanau et al. 2015.
    multiplicative: q . U h, Luong et al. 2015, over the root of its width.
    """

    def __init__(self, kind: str, query: int, width: int, rngs: nnx.Rngs) -> None:
        self.key = linear(width, query, rngs)
        self.query = linear(query, query, rngs) if kind == "additive" else None
        self.score: Any = nnx.data(None)
        if self.query:
            vector = drawn(lambda rng: rng.normal(0, query**-0.5, query).astype("f"), rngs.params())
            self.score = nnx.Param(vector)

    def remember(self, steps: Array, mask: Array) -> Memory:
        return Memory(self.key(steps), steps, mask)

    def __call__(
        self, queries: Float[Array, "batch query key"], memory: Memory
    ) -> tuple[Array, Array]:
        """What each query reads, and its weights."""
        if self.query is None:
            scores = jnp.einsum("bqk,bsk->bqs", queries, memory.keys) / queries.shape[-1] ** 0.5
        else:
            scores = (
                jnp.tanh(self.query(queries)[:, :, None] + memory.keys[:, None]) @ self.score[...]
            )
        weights = masked_softmax(scores, memory.mask[:, None])
        return weights @ memory.values, weights
