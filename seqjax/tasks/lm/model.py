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

# Held-out text is scored in pieces, each after reading some of what comes before it.
_PIECE, _CONTEXT, _PIECES_A_CALL = 512, 128, 32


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
            else make_network(config, width, rngs)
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

    def score(self, ids: Int[Array, "batch time"]) -> Float[Array, " batch"]:
        """The summed loss past the context."""
        outputs = self.network(self.embedding(ids[:, :-1]), mask=ids[:, :-1] != PADDING).outputs

        def one(pair: tuple) -> Array:
            logits, wanted = self.scorer(pair[0], self.embedding), pair[1]
            return (cross_entropy(logits, wanted) * (wanted != PADDING)).sum()

        # One at a time, since the logits of all might not fit in memory.
        return jax.lax.map(one, (outputs[:, _CONTEXT - 1 :], ids[:, _CONTEXT:]))

    def write(self, prompts: Prompts) -> Int[Array, "batch length"]:
        read = prompts.ids[:, :-1]
        states = self.network(self.embedding(read), mask=read != PADDING).states
        choose = Sampling(*(numbers[0] for numbers in prompts.sampling)).pick
        return unroll(
            never_writing(self._step, LINE_END), states, prompts.ids[:, -1], choose, prompts.draws.T
        )

    def _step(self, states: Any, tokens: Array) -> tuple[Any, Array]:
        encoded = self.network(self.embedding(tokens[:, None]), states=states)
        return encoded.states, self.scorer(encoded.last, self.embedding)


def scores_of(inference: Inference, tokens: np.ndarray) -> dict[str, float]:
    """Every token is scored once. The text is taken to start a line."""
    ids = np.concatenate(
        [[PADDING] * (_CONTEXT - 1), [LINE_END], tokens, [PADDING] * (-len(tokens) % _PIECE)]
    )
    pieces = np.lib.stride_tricks.sliding_window_view(ids.astype(np.int32), _CONTEXT + _PIECE)[
        ::_PIECE
    ]
    loss = inference(pieces, _PIECES_A_CALL, "score").sum(dtype=float) / len(tokens)
    return with_perplexity(float(loss)) | {"tokens": len(tokens)}


def with_perplexity(loss: float) -> dict[str, float]:
    return {"loss": loss, "perplexity": math.exp(min(loss, 700))}
