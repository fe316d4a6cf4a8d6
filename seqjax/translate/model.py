"""The encoder and the decoder.

The decoder's first layer reads only the tokens, and its output asks the attention. The layers above
read both, as in Wu et al. 2016. So training runs each layer over the whole sentence at once.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.table import find_cell
from seqjax.draws import Keys, branch, uniform
from seqjax.layers.attention import Attention, Memory
from seqjax.layers.basic import Dense, Dropout, Rate
from seqjax.layers.decoding import beam_search, unroll
from seqjax.layers.recurrent import Recurrent
from seqjax.layers.tokens import Embedding, Scorer, surprise
from seqjax.text.codec import LINE_END
from seqjax.text.vocabulary import PADDING
from seqjax.training.feeding import Shared
from seqjax.translate.config import TranslateConfig


class Batch(NamedTuple):
    sources: Int[Any, "batch source"]
    # Each ends with a line end. A pair that is only padding has no tokens here.
    targets: Int[Any, "batch target"]


class Search(NamedTuple):
    sources: Int[Any, "batch source"]
    limits: Int[Any, " batch"]
    # The same in every row. Its width is the beam's.
    penalty: Float[Any, "batch beam"]


class Translator(nnx.Module):
    def __init__(self, config: TranslateConfig, sizes: tuple[int, int]) -> None:
        rng, cell = np.random.default_rng(config.seed), find_cell(config.model)
        hidden, narrow = config.hidden, config.embedding
        self.source, self.target = (Embedding(size, narrow, rng) for size in sizes)
        self.encoder = Recurrent(cell, narrow, config, rng)
        self.bridge = Dense(self.encoder.width, hidden * config.layers, rng)
        self.attention: Attention | None = nnx.data(None)
        seen = hidden
        if config.attention != "none":
            self.attention = Attention(config.attention, hidden, self.encoder.width, rng)
            seen += self.encoder.width

        def stack(features: int, layers: int) -> Recurrent:
            network = dataclasses.replace(config, layers=layers, bidirectional=False)
            return Recurrent(cell, features, network, rng)

        self.first = stack(narrow, 1)
        self.above = stack(seen, config.layers - 1) if config.layers > 1 else None
        self.mix, self.scorer = Dense(seen, narrow, rng), Scorer(narrow, self.target, True, rng)
        self.dropout = Dropout(config.dropout)
        self.smoothing = Rate(np.asarray(config.label_smoothing, np.float32))
        ratios = np.array(config.teacher_forcing, np.float32)[[0, -1]]
        self.forcing = Rate(ratios) if ratios.min() < 1 else None

    def loss(self, shared: Shared, batch: Batch, keys: Array) -> tuple[Array, Array]:
        memory, states = self._encode(batch.sources, branch(keys, 0))
        written = batch.targets
        if self.forcing is not None:
            first, last = self.forcing[...]
            ratio = first + (last - first) * shared.progress
            written = self._partly_own(batch.targets, memory, states, ratio, branch(keys, 1))
        _, logits, _ = self._decode(_after_start(written), memory, states, branch(keys, 2))
        real = batch.targets != PADDING
        losses = surprise(logits, batch.targets, self.smoothing[...])
        return (losses * real).sum(), real.sum(dtype=jnp.float32)

    def attend(self, batch: Batch) -> Array | None:
        """Where the attention goes, along given translations."""
        return self._decode(_after_start(batch.targets), *self._encode(batch.sources))[2]

    def search(self, given: Search) -> Int[Array, "batch target"]:
        memory, states = self._encode(given.sources)
        beams, most = given.penalty.shape[1], longest_translation(given.sources.shape[1])
        step = self._stepper(memory)
        return beam_search(step, states, given.limits, most, LINE_END, beams, given.penalty[0, 0])

    def _encode(self, sources: Array, keys: Keys = None) -> tuple[Memory | None, list]:
        mask = sources != PADDING
        encoded = self.encoder(self._read(self.source, sources, keys), branch(keys, 1), mask=mask)
        cell, states = self.first.cell, []
        for start in jnp.split(jnp.tanh(self.bridge(encoded.last)), self.encoder.layers, 1):
            rest = cell.initial_state(*start.shape)
            states.append((*rest[: cell.output], start, *rest[cell.output + 1 :]))
        return self.attention.remember(encoded.outputs, mask) if self.attention else None, states

    def _decode(
        self, tokens: Array, memory: Memory | None, states: list, keys: Keys = None
    ) -> tuple[list, Array, Array | None]:
        """Several neighbouring rows of `tokens` may share a row of `memory`."""
        first = self.first(
            self._read(self.target, tokens, keys), branch(keys, 1), states=states[:1]
        )
        top, after, context, weights = first.outputs, list(first.states), [], None
        if memory and self.attention:
            read, weights = self.attention(top.reshape(len(memory.mask), -1, top.shape[2]), memory)
            context = [read.reshape(*tokens.shape, -1)]
        if self.above:
            above = self.above(
                jnp.concatenate([top, *context], -1), branch(keys, 2), states=states[1:]
            )
            top, after = top + above.outputs, after + list(above.states)
        mixed = self.dropout(
            jnp.tanh(self.mix(jnp.concatenate([top, *context], -1))), branch(keys, 3)
        )
        return after, self.scorer(mixed, self.target), weights

    def _read(self, embedding: Embedding, ids: Array, keys: Keys) -> Array:
        return self.dropout(embedding(ids).rows(), branch(keys, 0))

    def _stepper(self, memory: Memory | None) -> Any:
        def step(states: list, tokens: Array) -> tuple[list, Array]:
            states, logits, _ = self._decode(tokens[:, None], memory, states)
            return states, logits[:, 0]

        return step

    def _partly_own(
        self, targets: Array, memory: Any, states: list, ratio: Array, keys: Any
    ) -> Array:
        """The targets, with some tokens replaced by what the decoder would write there.

        Bengio et al. 2015. No gradient passes through a choice, so this is done beforehand.
        """
        forced = uniform(keys, targets.shape[1:]) < ratio
        graph, arrays = nnx.split(self)
        arrays, memory, states = jax.lax.stop_gradient((arrays, memory, states))

        def choose(logits: Array, given: tuple) -> Array:
            return jnp.where(given[0], given[1], logits.argmax(1))

        step = nnx.merge(graph, arrays)._stepper(memory)
        start = jnp.full(len(targets), LINE_END, jnp.int32)
        return unroll(step, states, start, choose, (forced.T, targets.T))


def longest_translation(source_length: Any) -> Any:
    return 3 * source_length + 10


def _after_start(targets: Array) -> Array:
    return jnp.pad(targets[:, :-1], ((0, 0), (1, 0)), constant_values=LINE_END)
