"""Writes a sequence a token at a time, in one compiled loop: by sampling, or by beam search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# (state, the last tokens) -> (state, logits of the next). The state's arrays have a row a sequence.
Step = Callable[[Any, Int[Array, " row"]], tuple[Any, Float[Array, "row token"]]]
_NEVER = -1e9


class Sampling(NamedTuple):
    """0 turns each off. Without temperature, the likeliest token is always taken."""

    temperature: Any = 1.0
    top_k: Any = 0
    top_p: Any = 0.0

    def narrowed(self, logits: Float[Array, "row token"]) -> Array:
        """Keeps the `top_k` likeliest, and of those the fewest that make up `top_p`."""
        falling = -jnp.sort(-logits)
        kept = (jnp.arange(logits.shape[1])[None] < self.top_k) | (self.top_k == 0)
        chances = jax.nn.softmax(jnp.where(kept, falling, _NEVER))
        kept &= (chances.cumsum(1) - chances < self.top_p) | (self.top_p == 0)
        lowest = jnp.where(kept, falling, jnp.inf).min(1, keepdims=True)
        return jnp.where(logits >= lowest, logits, _NEVER)

    def __call__(self, logits: Array, key: Array) -> Int[Array, " row"]:
        return self.pick(logits, jax.random.uniform(key, logits.shape[:1]))

    def pick(self, logits: Array, draws: Float[Array, " row"]) -> Int[Array, " row"]:
        """`draws` are uniform from 0 to 1."""
        scaled = (logits - logits.max(1, keepdims=True)) / jnp.maximum(self.temperature, 1e-6)
        scaled = jax.lax.cond(self.top_k + self.top_p > 0, self.narrowed, lambda x: x, scaled)
        below = jnp.exp(scaled).cumsum(1)
        return (below > draws[:, None] * below[:, -1:] * (1 - 1e-6)).argmax(1)


def unroll(
    step: Step, state: Any, first: Array, choose: Any, each_step: Any
) -> Int[Array, "row time"]:
    """`choose(logits, this step's part of each_step)` gives the token that is written and read."""

    def write(carried: tuple, given: Any) -> tuple:
        state, logits = step(*carried)
        tokens = choose(logits, given).astype(first.dtype)
        return (state, tokens), tokens

    return jax.lax.scan(write, (state, first), each_step)[1].T


class _Beams(NamedTuple):
    time: Any
    state: Any
    tokens: Int[Array, "batch beam time"]
    log_chance: Float[Array, "batch beam"]
    # Of those that have ended, else 0.
    length: Int[Array, "batch beam"]


def beam_search(
    step: Step,
    state: Any,
    limits: Int[Array, " batch"],
    most: int,
    end: int,
    beams: int,
    penalty: Any,
    stragglers: Any = 0,
) -> Int[Array, "batch most"]:
    """The sequence with the highest log-probability over length ** `penalty`, then padding.

    Each starts after the token `end`, and ends with it within its limit. `step` gets an input's
    beams as neighbouring rows. The search gives up on its last `stragglers`, which are all padding.
    """
    batch, rows = len(limits), jnp.arange(len(limits))[:, None]

    def grow(now: _Beams) -> _Beams:
        last = jnp.where(now.time > 0, now.tokens[..., now.time - 1], end)
        state, logits = step(now.state, last.ravel())
        total = jax.nn.logsumexp(logits, 1, keepdims=True)
        must_end = jnp.repeat(now.time + 1 >= limits, beams)[:, None]
        is_end = jnp.arange(logits.shape[1])[None] == end
        # No beam can have more continuations among the best than there are beams.
        logits = jnp.where(must_end & ~is_end, _NEVER, logits)
        best, tokens = _likeliest(logits, min(beams, logits.shape[1]))
        gains, tokens = (a.reshape(batch, beams, -1) for a in (best - total, tokens))
        # One that has ended goes on in one way: with padding, for nothing.
        ended = now.length[..., None] > 0
        gains = jnp.where(ended, _NEVER * (jnp.arange(gains.shape[2]) > 0)[None, None], gains)
        chances = now.log_chance[..., None] + gains
        scores = chances / jnp.where(ended, now.length[..., None], now.time + 1) ** penalty
        beam, choice = jnp.divmod(
            jax.lax.top_k(scores.reshape(batch, -1), beams)[1], gains.shape[2]
        )
        token, length = jnp.where(ended, 0, tokens)[rows, beam, choice], now.length[rows, beam]
        return _Beams(
            now.time + 1,
            jax.tree.map(lambda array: array[(rows * beams + beam).ravel()], state),
            now.tokens[rows, beam].at[..., now.time].set(token.astype(jnp.int32)),
            chances[rows, beam, choice],
            jnp.where(token == end, now.time + 1, length).astype(length.dtype),
        )

    def is_open(now: _Beams) -> Array:
        return (now.time < most) & ((now.length == 0) & (now.log_chance > _NEVER / 2)).any(1)

    start = _Beams(
        0,
        jax.tree.map(lambda array: jnp.repeat(array, beams, 0), state),
        jnp.zeros((batch, beams, most), jnp.int32),
        jnp.full((batch, beams), _NEVER, float).at[:, 0].set(0),
        jnp.zeros((batch, beams), jnp.int32),
    )
    last = jax.lax.while_loop(lambda now: is_open(now).sum() > stragglers, grow, start)
    return last.tokens[:, 0] * ~is_open(last)[:, None]


def _likeliest(logits: Array, count: int) -> tuple[Array, Array]:
    """`top_k`. For one token, two plain reductions take a CPU a fifth of the time."""
    if count > 1:
        return jax.lax.top_k(logits, count)
    best, ids = logits.max(1, keepdims=True), jnp.arange(logits.shape[1], dtype=jnp.float32)[None]
    return best, jnp.where(logits < best, jnp.inf, ids).min(1, keepdims=True).astype(jnp.int32)


def never_writing(step: Step, reserved: int) -> Step:
    """`step`, but the first tokens, such as padding, have no chance."""

    def masked(state: Any, tokens: Array) -> tuple[Any, Array]:
        state, logits = step(state, tokens)
        return state, jnp.where(jnp.arange(logits.shape[1])[None] < reserved, _NEVER, logits)

    return masked
