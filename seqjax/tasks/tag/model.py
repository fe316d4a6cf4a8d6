"""The tagger: any cell over words and a convolution of their characters. Ma and Hovy 2016."""

import dataclasses
import functools
import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.data.buckets import prediction_groups
from seqjax.layers.crf import crf_loss, viterbi
from seqjax.layers.dropout import Dropout, uniform
from seqjax.layers.linear import linear
from seqjax.layers.network import make_network
from seqjax.layers.tokens import Embedding, cross_entropy
from seqjax.layers.variables import Hyperparameter
from seqjax.tasks.tag.config import TagConfig
from seqjax.tasks.tag.features import Features, Inputs, Sentences
from seqjax.text.embedding import expanded
from seqjax.text.language_model import Reader
from seqjax.text.vocabulary import PADDING, UNKNOWN
from seqjax.training.inference import Inference
from seqjax.training.weights import Weights

_SMOOTHING = 0.05
_TOKENS_A_CALL, _LONGEST = 4096, 2048


class Spelling(nnx.Module):
    """Filters over each three characters of a word, and their maximum."""

    def __init__(self, characters: int, config: TagConfig, rngs: nnx.Rngs) -> None:
        width = max(math.isqrt(characters), 16)  # A Chinese character says more than a letter.
        self.embedding = Embedding(characters, width, rngs)
        self.filters = linear(3 * width, config.filters, rngs)
        self.dropout = Dropout(config.character_dropout, rngs)

    def __call__(self, characters: Int[Array, "batch time character"]) -> Array:
        kept = self.dropout.mask(characters.shape)
        ids = characters.astype(int)
        ids = ids if kept is None else jnp.where(kept > 0, ids, ids.clip(max=UNKNOWN))
        ids = ids.reshape(-1, ids.shape[2]).T
        threes = jnp.stack([ids[:-2], ids[1:-1], ids[2:]], 2)
        found = self.filters(self.embedding(threes).rows().reshape(*threes.shape[:2], -1))
        found = jnp.where(ids[2:, :, None] != PADDING, found, -1)
        return functools.reduce(jnp.maximum, list(found)).reshape(*characters.shape[:2], -1)


class Tagger(nnx.Module):
    def __init__(self, config: TagConfig, features: Features) -> None:
        rngs, tags = nnx.Rngs(config.seed), len(features.tags.names)
        self.words = Embedding(len(features.words) - features.untrained, config.embedding, rngs)
        self.spelling = Spelling(len(features.characters), config, rngs) if config.filters else None
        stored = features.language_model
        self.reader = Reader(stored, rngs) if stored else None
        width = (
            config.embedding + config.filters + (self.reader.network.width if self.reader else 0)
        )
        self.network = make_network(config, width, rngs)
        self.head = linear(self.network.width, tags, rngs)
        self.transitions = nnx.Param(np.zeros((tags + 1, tags + 1), "f")) if config.crf else None
        self.allowed = Hyperparameter(features.tags.allowed())
        self.dropout = Dropout(config.dropout, rngs)
        self.word_dropout = Hyperparameter(np.asarray(config.word_dropout, np.float32))

    def __call__(self, inputs: Inputs) -> Int[Array, "batch time"]:
        learned = 0 if self.transitions is None else self.transitions[...]
        transitions = jnp.where(self.allowed[...], learned, -jnp.inf)
        return viterbi(self.scores(inputs), transitions, inputs.words != PADDING)

    def loss(self, batch: tuple[Inputs, Array, Array], key: Array, carry: None) -> tuple:
        """With each token's tag, which is -1 for padding, and its word's count in training."""
        (inputs, tags, counts), rate = batch, self.word_dropout[...]
        # The rarer a word, the more often it is hidden. Kiperwasser and Goldberg 2016.
        is_hidden = uniform(key, 0, tags.shape) * (rate + (1 - rate) * counts) < rate
        is_hidden |= inputs.words >= len(self.words.table[...])
        inputs = inputs._replace(words=jnp.where(is_hidden & (tags >= 0), UNKNOWN, inputs.words))
        scores, real, tags = self.scores(inputs), tags >= 0, tags.clip(0)
        if self.transitions is None:
            return (cross_entropy(scores, tags, _SMOOTHING) * real).sum(), real.sum(), carry
        return crf_loss(scores, self.transitions[...], tags, real).sum(), real.sum(), carry

    def scores(self, inputs: Inputs) -> Float[Array, "batch time tag"]:
        parts = [self.words(inputs.words).rows()]
        if self.spelling:
            parts.append(self.spelling(inputs.characters))
        if self.reader and inputs.pieces:
            parts.append(self.reader(*inputs.pieces))
        xs = self.dropout(jnp.concatenate(parts, 2))
        return self.head(self.network(xs, mask=inputs.words != PADDING).outputs)


def with_weights(config: TagConfig, features: Features, weights: Weights) -> Inference:
    """It also knows the pretrained words that training lacks."""
    if features.vectors is not None:
        weights = weights | {"words.table": expanded(weights["words.table"], features.vectors)}
    return Inference(
        Tagger(config, dataclasses.replace(features, untrained=0)), weights, config.precision
    )


def tagged(inference: Inference, features: Features, sentences: Sentences) -> list[list[str]]:
    whole, inputs = features.encode(sentences)
    codes, found = whole.cut(_LONGEST)[0], np.empty_like(whole.values)
    places = codes.with_values(np.arange(len(found)))
    for width, rows in prediction_groups(codes.lengths):
        padded = codes[rows].padded(width)
        found[places[rows].values] = inference(inputs(padded), _TOKENS_A_CALL // width)[padded > 0]
    return [features.tags.spelled(ids) for ids in whole.with_values(found).tolist()]
