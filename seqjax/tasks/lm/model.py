"""The language model: an embedding, a network with a state, and a score for the next token."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.layers.decoding import Sampling, never_writing, unroll
from seqjax.layers.feedforward import FixedContext
from seqjax.layers.network import OwnNetwork, WithContext, make_network
from seqjax.layers.tokens import Embedding, Scorer, cross_entropy
from seqjax.tasks.lm.config import LmConfig
from seqjax.text.codec import LINE_END
from seqjax.text.vocabulary import PADDING
from seqjax.training.inference import Inference

# Held-out text is cut into rows, which are scored side by side, a piece of each at a time.
_ROWS, _PIECE = 32, 256


class Prompts(NamedTuple):
    # Padded in front.
    ids: Int[Any, "batch time"]
    draws: Float[Any, "batch length"]
    # The same in every row.
    sampling: Sampling


class LanguageModel(nnx.Module):
    def __init__(self, config: LmConfig, size: int) -> None:
        rngs, width = nnx.Rngs(config.seed), config.embedding
        self.embedding = Embedding(size, width, rngs)
        network = (
            FixedContext(width, config, rngs)
            if config.model == "window"
            else make_network(config, width, rngs, config.max_length)
        )
        if isinstance(network, OwnNetwork):
            network.require_causal("a language model")
            network = WithContext(network, width, config.max_length)
        self.network: Any = network
        self.scorer = Scorer(network.width, self.embedding, config.tied, rngs)

    def loss(self, batch: tuple[Array, Array], key: Array, states: Any) -> tuple:
        """On chunks of text, from the states that the last chunks left."""
        ids, real = batch
        encoded = self.network(self.embedding(ids[:, :-1]), states=states)
        losses = cross_entropy(self.scorer(encoded.outputs, self.embedding), ids[:, 1:]).sum(1)
        return (losses * real).sum(), real.sum() * (ids.shape[1] - 1), encoded.states

    def __call__(self, ids: Int[Array, "batch time"]) -> Float[Array, "batch time token"]:
        """The logits of the token after each."""
        return self.scorer(self.network(self.embedding(ids)).outputs, self.embedding)

    def initial_states(self, batch: int) -> Any:
        return self.network.initial_states(batch)

    def start(self, rows: Array) -> Any:
        return self.initial_states(len(rows))

    def score(self, given: tuple[Int[Array, "batch time"], Any]) -> tuple[Array, Any]:
        """Each row's summed loss from its state on, and its next state. Padding comes last."""
        ids, states = given
        encoded = self.network(self.embedding(ids[:, :-1]), states=states)

        def one(pair: tuple) -> Array:
            logits, wanted = self.scorer(pair[0], self.embedding), pair[1]
            return (cross_entropy(logits, wanted) * (wanted != PADDING)).sum()

        # One at a time, since the logits of all might not fit in memory.
        return jax.lax.map(one, (encoded.outputs, ids[:, 1:])), encoded.states

    def write(self, prompts: Prompts) -> Int[Array, "batch length"]:
        read = prompts.ids[:, :-1]
        states = self.network(self.embedding(read), mask=read != PADDING).states
        choose = Sampling(*(numbers[0] for numbers in prompts.sampling)).pick
        return unroll(
            never_writing(self.step, LINE_END), states, prompts.ids[:, -1], choose, prompts.draws.T
        )

    def step(self, states: Any, tokens: Int[Array, " batch"]) -> tuple[Any, Array]:
        """The next states, and the logits of the next token."""
        encoded = self.network(self.embedding(tokens[:, None]), states=states)
        return encoded.states, self.scorer(encoded.last, self.embedding)


def scores_of(inference: Inference, tokens: np.ndarray) -> dict[str, float]:
    return scores_from(row_losses(inference, tokens), tokens)


def scores_from(losses: np.ndarray, tokens: np.ndarray) -> dict[str, float]:
    loss = float(losses.sum() / len(tokens))
    return {"loss": loss, "perplexity": math.exp(min(loss, 700)), "tokens": len(tokens)}


def row_starts(tokens: np.ndarray) -> range:
    return range(0, len(tokens), -(-len(tokens) // (_ROWS * _PIECE)) * _PIECE)


def row_losses(inference: Inference, tokens: np.ndarray) -> np.ndarray:
    """Every token is scored once, after all before it. The text is taken to start a line.

    A row needs the state that the row before ends in. That is first guessed from that row's last
    piece, and the rows are read again until their starts, or else the loss, no longer change.
    """
    length, used = row_starts(tokens).step, len(row_starts(tokens))
    ids = np.pad(
        np.insert(tokens, 0, LINE_END), (0, _ROWS * length - len(tokens)), constant_values=PADDING
    )
    rows = np.lib.stride_tricks.sliding_window_view(ids.astype(np.int32), length + 1)[::length]
    first = inference(rows[:, 0], _ROWS, "start")

    def read(states: Any, begin: int) -> tuple[np.ndarray, Any]:
        total = np.zeros(_ROWS)
        for at in range(begin, length, _PIECE):
            losses, states = inference((rows[:, at : at + _PIECE + 1], states), _ROWS, "score")
            total += losses
        starts = jax.tree.map(lambda a, b: np.concatenate([a[:1], b[:-1]]), first, states)
        return total[:used], starts

    loss, rounding = np.full(used, math.inf), 1e-4 if inference.precision == "bfloat16" else 1e-7
    starts = read(first, length - _PIECE)[1] if used > 1 else first
    for _ in range(used):
        (before, old), (loss, starts) = (loss, starts), read(starts, 0)
        pairs = zip(jax.tree.leaves(old), jax.tree.leaves(starts), strict=True)
        if abs(loss.sum() - before.sum()) < rounding * len(tokens) or all(
            np.allclose(a[:used], b[:used], 1e-3, 1e-3) for a, b in pairs
        ):
            break
    return loss
