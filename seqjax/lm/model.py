"""The language model: an embedding, a network with a state, and a score for the next token."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.table import find_cell
from seqjax.draws import Keys
from seqjax.layers.decoding import Sampling, unroll
from seqjax.layers.feedforward import Window
from seqjax.layers.recurrent import Recurrent
from seqjax.layers.tokens import Embedding, Scorer, surprise
from seqjax.lm.config import LmConfig
from seqjax.text.codec import LINE_END
from seqjax.text.vocabulary import PADDING
from seqjax.training.applied import Applied

# Held-out text is scored in pieces, each after reading some of what comes before it.
_PIECE, _RUN_UP, _PIECES_A_CALL = 512, 128, 32


class Prompts(NamedTuple):
    # Padded in front.
    ids: Int[Any, "batch time"]
    draws: Float[Any, "batch length"]
    # The same in every row.
    sampling: Sampling


class LanguageModel(nnx.Module):
    def __init__(self, config: LmConfig, size: int) -> None:
        rng, self.length = np.random.default_rng(config.seed), config.max_length
        self.embedding = Embedding(size, config.embedding, rng)
        self.network: Any = (
            Window(config.embedding, config, rng)
            if config.model == "window"
            else Recurrent(find_cell(config.model), config.embedding, config, rng)
        )
        self.scorer = Scorer(config.hidden, self.embedding, config.tied, rng)

    def loss(self, text: Array, examples: tuple, keys: Keys) -> tuple[Array, tuple[Array, Any]]:
        """On the chunks that start at some places, from the states that the last chunks left."""
        starts, states = examples
        ids = text[(starts[:, None] + jnp.arange(self.length + 1)[None]) % len(text)]
        encoded = self.network(self.embedding(ids[:, :-1]), keys, states=states)
        losses = surprise(self.scorer(encoded.outputs, self.embedding), ids[:, 1:]).sum(1)
        real = starts >= 0
        return (losses * real).sum(), (real.sum(dtype=jnp.float32) * self.length, encoded.states)

    def score(self, ids: Int[Array, "batch time"]) -> Float[Array, " batch"]:
        """The summed loss past the run-up."""
        outputs = self.network(self.embedding(ids[:, :-1]), mask=ids[:, :-1] != PADDING).outputs

        def one(pair: tuple) -> Array:
            logits, wanted = self.scorer(pair[0], self.embedding), pair[1]
            return (surprise(logits, wanted) * (wanted != PADDING)).sum()

        # One at a time, since the logits of all might not fit in memory.
        return jax.lax.map(one, (outputs[:, _RUN_UP - 1 :], ids[:, _RUN_UP:]))

    def write(self, prompts: Prompts) -> Int[Array, "batch length"]:
        read = prompts.ids[:, :-1]
        states = self.network(self.embedding(read), mask=read != PADDING).states
        choose = Sampling(*(numbers[0] for numbers in prompts.sampling))
        return unroll(self._step, states, prompts.ids[:, -1], choose, prompts.draws.T)

    def _step(self, states: Any, tokens: Array) -> tuple[Any, Array]:
        encoded = self.network(self.embedding(tokens[:, None]), states=states)
        return encoded.states, self.scorer(encoded.last, self.embedding)


def scores_of(applied: Applied, tokens: np.ndarray) -> dict[str, float]:
    """Every token is scored once. The text is taken to start a line."""
    ids = np.concatenate(
        [[PADDING] * (_RUN_UP - 1), [LINE_END], tokens, [PADDING] * (-len(tokens) % _PIECE)]
    )
    pieces = np.lib.stride_tricks.sliding_window_view(ids.astype(np.int32), _RUN_UP + _PIECE)[
        ::_PIECE
    ]
    loss = applied(pieces, _PIECES_A_CALL, "score").sum(dtype=float) / len(tokens)
    return with_perplexity(float(loss)) | {"tokens": len(tokens)}


def with_perplexity(loss: float) -> dict[str, float]:
    return {"loss": loss, "perplexity": math.exp(min(loss, 700))}
