"""A transformer's attention, in the place of one layer of cells."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.layers.linear import linear
from seqjax.layers.recurrent import Encoded, at_end


class SelfAttention(nnx.Module):
    """Softmax attention with rotary positions (Su et al. 2021). Causal, unless `bidirectional`.

    With a `context`, a step sees only so many before it, and their keys and values are the state.
    """

    def __init__(
        self, hidden: int, heads: int, bidirectional: bool, context: int, rngs: nnx.Rngs
    ) -> None:
        self.width, self.heads = hidden, heads
        self.bidirectional, self.context = bidirectional, context
        self.query, self.key, self.value = (linear(hidden, hidden, rngs) for _ in range(3))

    def initial_states(self, batch: int) -> list:
        empty = np.zeros((batch, self.heads, self.context, self.width // self.heads), np.float32)
        return [(empty, empty, np.zeros((batch, self.context), bool))]

    def merged(self, states: Sequence) -> list:
        return list(states)

    def __call__(
        self, xs: Float[Array, "batch time hidden"], *, mask: Any = None, states: Any = None
    ) -> Encoded:
        """If a state is to be carried on, padding must come first."""
        batch, steps, _ = xs.shape
        maps = self.query, self.key, self.value
        q, k, v = (each(xs).reshape(batch, steps, self.heads, -1).swapaxes(1, 2) for each in maps)
        new = k, v, jnp.ones((batch, steps), bool) if mask is None else mask
        before = (states or self.initial_states(batch))[0]
        joined = [jnp.concatenate(p, axis) for *p, axis in zip(before, new, (2, 2, 1), strict=True)]
        k, v, real = joined if states else new

        places = np.arange(real.shape[1])
        back = places[-steps:, None] - places[None]
        is_seen = self.bidirectional | (back >= 0) & (back <= (self.context or np.inf))
        q, k = _rotated(q, places[-steps:]), _rotated(k, places)
        scores = (q / q.shape[3] ** 0.5) @ k.mT
        weights = jax.nn.softmax(jnp.where(is_seen[None, None] & real[:, None, None], scores, -1e9))
        outputs = (weights @ v).swapaxes(1, 2).reshape(xs.shape)
        state = joined[0][:, :, steps:], joined[1][:, :, steps:], joined[2][:, steps:]
        return Encoded(outputs, at_end(outputs, mask), [state])

    def step(self, x: Array, states: Any, key: Any = None, time: Any = 0) -> tuple[Array, Any]:
        return self(x[:, None], states=states)[1:]


def _rotated(x: Float[Array, "batch head time size"], places: Int[np.ndarray, " time"]) -> Array:
    half = x.shape[3] // 2
    angles = places[:, None] * 10_000 ** -(np.arange(half) / half)
    cos, sin = (wave(angles).astype(np.float32)[None, None] for wave in (np.cos, np.sin))
    a, b, odd = jnp.split(x, [half, 2 * half], 3)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, odd], 3)
