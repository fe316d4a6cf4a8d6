"""The encoder and the decoder.

The decoder's first layer reads only the tokens, and its output asks the attention. The layers above
read both, as in Wu et al. 2016. So training runs each layer over the whole sentence at once.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.cells.affine import AffineCell
from seqjax.layers.attention import Attention, Memory
from seqjax.layers.decoding import beam_search, never_writing, unroll
from seqjax.layers.dropout import Dropout, uniform
from seqjax.layers.linear import linear
from seqjax.layers.network import OwnNetwork, make_network
from seqjax.layers.recurrent import Recurrent
from seqjax.layers.tokens import Embedding, Scorer, cross_entropy
from seqjax.layers.variables import FractionDone, Hyperparameter
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.text.codec import LINE_END
from seqjax.text.vocabulary import PADDING


class Batch(NamedTuple):
    sources: Int[Any, "batch source"]
    # Each ends with a line end. A pair that is only padding has no tokens here.
    targets: Int[Any, "batch target"]


class Search(NamedTuple):
    sources: Int[Any, "batch source"]
    limits: Int[Any, " batch"]
    # The same in every row. Its width is the beam's.
    penalty: Float[Any, "batch beam"]
    # Likewise: the share of the rows that may be left unfinished.
    stragglers: Float[Any, " batch"]


class Translator(nnx.Module):
    def __init__(self, config: TranslateConfig, sizes: tuple[int, int]) -> None:
        rngs = nnx.Rngs(config.seed)
        narrow = config.embedding
        self.source, self.target = (Embedding(size, narrow, rngs) for size in sizes)
        self.encoder = make_network(config, narrow, rngs)
        # A user's whole network is the encoder, and gets a decoder of LSTMs.
        cell = "lstm" if isinstance(self.encoder, OwnNetwork) else config.model

        def stack(features: int, layers: int) -> Any:
            changes = {"cell": cell, "layers": layers, "bidirectional": False}
            return make_network(config, features, rngs, config.max_length, **changes)

        self.first = stack(narrow, 1)
        hidden = self.first.width
        # The encoder sets the decoder's output vector if that is its memory, or else a first input.
        self.slot = _output_slot(self.first)
        started = narrow if self.slot is None else hidden * config.layers
        self.bridge = linear(self.encoder.width, started, rngs)
        self.attention: Attention | None = nnx.data(None)
        seen = hidden
        if config.attention != "none":
            self.attention = Attention(config.attention, hidden, self.encoder.width, rngs)
            seen += self.encoder.width
        self.above = stack(seen, config.layers - 1) if config.layers > 1 else None
        self.mix, self.scorer = linear(seen, narrow, rngs), Scorer(narrow, self.target, True, rngs)
        self.dropout = Dropout(config.dropout, rngs)
        self.smoothing = Hyperparameter(np.asarray(config.label_smoothing, np.float32))
        ratios = np.array(config.teacher_forcing, np.float32)[[0, -1]]
        self.forcing = Hyperparameter(ratios) if ratios.min() < 1 else None
        self.progress, self.layers = FractionDone(np.float32(0)), config.layers

    def loss(self, batch: Batch, key: Array, carry: None) -> tuple:
        memory, states = self._encode(batch.sources)
        written = batch.targets
        if self.forcing is not None:
            first, last = self.forcing[...]
            ratio = first + (last - first) * self.progress[...]
            written = self._partly_own(batch.targets, memory, states, ratio, key)
        _, logits, _ = self._decode(_after_start(written), memory, states)
        real = batch.targets != PADDING
        losses = cross_entropy(logits, batch.targets, self.smoothing[...])
        return (losses * real).sum(), real.sum(), carry

    def attend(self, batch: Batch) -> Array | None:
        """Where the attention goes, along given translations."""
        return self._decode(_after_start(batch.targets), *self._encode(batch.sources))[2]

    def search(self, given: Search) -> Int[Array, "batch target"]:
        memory, states = self._encode(given.sources)
        beams, most = given.penalty.shape[1], longest_translation(given.sources.shape[1])
        step = self._stepper(memory)
        penalty, stragglers = given.penalty[0, 0], given.stragglers.sum()
        return beam_search(step, states, given.limits, most, LINE_END, beams, penalty, stragglers)

    def _encode(self, sources: Array) -> tuple[Memory | None, list]:
        mask = sources != PADDING
        encoded = self.encoder(self._read(self.source, sources), mask=mask)
        start = jnp.tanh(self.bridge(encoded.last))
        states = self.first.initial_states(len(start))
        if self.slot is None:
            states = list(self.first(start[:, None], states=states).states)
        states += self.above.initial_states(len(start)) if self.above else []
        if (slot := self.slot) is not None:
            pairs = zip(states, jnp.split(start, self.layers, 1), strict=True)
            states = [(*state[:slot], vector, *state[slot + 1 :]) for state, vector in pairs]
        return self.attention.remember(encoded.outputs, mask) if self.attention else None, states

    def _decode(
        self, tokens: Array, memory: Memory | None, states: list
    ) -> tuple[list, Array, Array | None]:
        """Several neighbouring rows of `tokens` may share a row of `memory`."""
        first = self.first(self._read(self.target, tokens), states=states[:1])
        top, after, context, weights = first.outputs, list(first.states), [], None
        if memory and self.attention:
            read, weights = self.attention(top.reshape(len(memory.mask), -1, top.shape[2]), memory)
            context = [read.reshape(*tokens.shape, -1)]
        if self.above:
            above = self.above(jnp.concatenate([top, *context], -1), states=states[1:])
            top, after = top + above.outputs, after + list(above.states)
        mixed = self.dropout(jnp.tanh(self.mix(jnp.concatenate([top, *context], -1))))
        return after, self.scorer(mixed, self.target), weights

    def _read(self, embedding: Embedding, ids: Array) -> Array:
        return self.dropout(embedding(ids).rows())

    def _stepper(self, memory: Memory | None) -> Any:
        def step(states: list, tokens: Array) -> tuple[list, Array]:
            states, logits, _ = self._decode(tokens[:, None], memory, states)
            return states, logits[:, 0]

        return never_writing(step, LINE_END)

    def _partly_own(
        self, targets: Array, memory: Any, states: list, ratio: Array, key: Array
    ) -> Array:
        """The targets, with some tokens replaced by what the decoder would write there.

        Bengio et al. 2015. No gradient passes through a choice, so this is done beforehand.
        """
        forced = uniform(key, 0, targets.shape) < ratio
        graph, arrays = nnx.split(self)
        arrays, memory, states = jax.lax.stop_gradient((arrays, memory, states))

        def choose(logits: Array, given: tuple) -> Array:
            return jnp.where(given[0], given[1], logits.argmax(1))

        copy = nnx.merge(graph, arrays)
        copy.eval()
        start = jnp.full(len(targets), LINE_END, jnp.int32)
        return unroll(copy._stepper(memory), states, start, choose, (forced.T, targets.T))


def _output_slot(stack: Any) -> int | None:
    """The place in the state of a vector that is the output, and that the next step reads."""
    if not isinstance(stack, Recurrent) or not isinstance(stack.cell, AffineCell):
        return None
    return stack.cell.output if stack.traces[0].reads_state[stack.cell.output] else None


def longest_translation(source_length: Any) -> Any:
    return 3 * source_length + 10


def _after_start(targets: Array) -> Array:
    return jnp.pad(targets[:, :-1], ((0, 0), (1, 0)), constant_values=LINE_END)
