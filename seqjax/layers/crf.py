"""A linear-chain CRF (Lafferty et al. 2001), and the Viterbi search that any tagger can use.

A path's score is the sum of its tags' scores and of its transitions'. `transitions[a, b]` is for b
after a. Its last row is for the first tag, and its last column for the last. Padding comes last.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Scores = Float[Array, "batch time tag"]
Transitions = Float[Array, "tag+1 tag+1"]
Mask = Bool[Array, "batch time"]
Tags = Int[Array, "batch time"]


def crf_loss(scores: Scores, transitions: Transitions, tags: Tags, mask: Mask) -> Array:
    """The negative log-likelihood of each sequence's tags."""
    # In exponents a step is one small product, and its gradient keeps no array of tag by tag.
    factors = jnp.exp(transitions[:-1, :-1])

    def step(totals: Array, given: tuple) -> tuple:
        highest = jax.lax.stop_gradient(totals.max(1, keepdims=True))
        after = jnp.log(jnp.exp(totals - highest) @ factors) + highest + given[0]
        return jnp.where(given[1][:, None], after, totals), None

    first = scores[:, 0] + transitions[-1:, :-1]
    totals = jax.lax.scan(step, first, (scores.swapaxes(0, 1)[1:], mask.T[1:]))[0]
    every = jax.nn.logsumexp(totals + transitions[None, :-1, -1], 1)

    path = jnp.pad(jnp.where(mask, tags, -1), ((0, 0), (1, 1)), constant_values=-1)
    is_taken = jnp.pad(mask, ((0, 0), (1, 0)), constant_values=True)
    own = (jnp.take_along_axis(scores, tags[..., None], 2)[..., 0] * mask).sum(1)
    own += (transitions[path[:, :-1], path[:, 1:]] * is_taken).sum(1)
    return (every - own) * mask[:, 0]


def viterbi(scores: Scores, transitions: Transitions, mask: Mask) -> Tags:
    """The path with the highest score. A transition of minus infinity is never taken."""
    stay = jnp.arange(scores.shape[2])[None]

    def forward(best: Array, given: tuple) -> tuple[Array, Array]:
        options, real = best[:, :, None] + transitions[None, :-1, :-1], given[1][:, None]
        before = jnp.where(real, options.argmax(1), stay)
        return jnp.where(real, options.max(1) + given[0], best), before

    def back(tags: Array, before: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(before, tags[:, None], 1)[:, 0], tags

    first = scores[:, 0] + transitions[-1:, :-1]
    best, befores = jax.lax.scan(forward, first, (scores.swapaxes(0, 1)[1:], mask.T[1:]))
    last = (best + transitions[None, :-1, -1]).argmax(1)
    first, rest = jax.lax.scan(back, last, befores, reverse=True)
    return jnp.vstack([first[None], rest]).T
