"""A stack of residual blocks, each around a cell or around attention."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell
from seqjax.cells.parts import rms_norm, silu
from seqjax.layers.dropout import Dropout, hashed
from seqjax.layers.linear import drawn, linear
from seqjax.layers.recurrent import Encoded, Recurrent, at_end
from seqjax.layers.self_attention import SelfAttention
from seqjax.scan.inputs import Lookup, as_array

_TAPS, _EXPANSION = 4, 2


class Norm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.gain = nnx.Param(np.ones(width, np.float32))

    def __call__(self, xs: Float[Array, "batch time width"]) -> Array:
        return rms_norm(xs) * self.gain[None, None]


class Block(nnx.Module):
    """x + mixer(convolution(norm(x))), and then x + mlp(norm(x)).

    Its state is the convolution's last inputs, and the mixer's states.
    """

    def __init__(self, mixer: Any, hidden: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.mixer, self.dropout = mixer, Dropout(dropout, rngs)
        self.mixer_norm, self.mlp_norm = Norm(hidden), Norm(hidden)
        taps = drawn(lambda rng: rng.uniform(-0.5, 0.5, (_TAPS, hidden)).astype("f"), rngs.params())
        # Flat, since weight decay and Muon are for matrices.
        self.taps = nnx.Param(taps.ravel())
        self.out = linear(mixer.width, hidden, rngs)
        self.gate, self.up = (linear(hidden, _EXPANSION * hidden, rngs) for _ in range(2))
        self.down = linear(_EXPANSION * hidden, hidden, rngs)

    def __call__(
        self, xs: Array, mask: Any, state: Any, key: Any = None, time: Any = None
    ) -> tuple:
        """With a `time`, it is one step of a loop, whose dropout needs the `key`."""
        (batch, steps, width), normed = xs.shape, self.mixer_norm(xs)
        before, states = state or (jnp.zeros((batch, _TAPS - 1, width), xs.dtype), None)
        normed = normed if mask is None else jnp.where(mask[..., None], normed, 0)
        seen, taps = jnp.concatenate([before, normed], 1), self.taps[...].reshape(_TAPS, 1, 1, -1)
        convolved: Any = sum(taps[k] * seen[:, k : k + steps] for k in range(_TAPS))
        if time is None:
            mixed, _, states = self.mixer(convolved, mask=mask, states=states)
        else:
            mixed, states = self.mixer.step(convolved[:, 0], states, key, time)
        labels = (0, 0) if time is None else (hashed(2, time), hashed(3, time))
        xs += self.dropout(self.out(mixed.reshape(batch, steps, -1)), key, labels[0])
        normed = self.mlp_norm(xs)
        xs += self.dropout(self.down(silu(self.gate(normed)) * self.up(normed)), key, labels[1])
        if mask is None:
            return xs, (seen[:, steps:], states)
        ends = (mask * jnp.arange(1, steps + 1)[None]).max(1)
        rows = ends[:, None, None] + np.arange(_TAPS - 1)[None, :, None]
        return xs, (jnp.take_along_axis(seen, rows, 1), states)


class Residual(nnx.Module):
    """It is called as `Recurrent` is, but padding must be at a sequence's ends.

    `cell` may also be "transformer", with `heads`, and a `context` if it is to have a state.
    """

    def __init__(
        self,
        cell: Cell | str,
        features: int,
        hidden: int,
        *,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0,
        recurrent_dropout: float = 0,
        heads: int = 4,
        context: int = 0,
        rngs: nnx.Rngs,
    ) -> None:
        def mixer() -> Any:
            if cell == "transformer":
                return SelfAttention(hidden, heads, bidirectional, context, rngs)
            rest: Any = {"bidirectional": bidirectional, "recurrent_dropout": recurrent_dropout}
            return Recurrent(cell, hidden, hidden, **rest, rngs=rngs)

        self.width, self.layers, self.bidirectional = hidden, layers, bidirectional
        self.embedding = linear(features, hidden, rngs)
        self.blocks = nnx.List([Block(mixer(), hidden, dropout, rngs) for _ in range(layers)])
        self.norm = Norm(hidden)

    def initial_states(self, batch: int) -> list:
        before = jnp.zeros((batch, _TAPS - 1, self.width))
        return [(before, block.mixer.initial_states(batch)) for block in self.blocks]

    def merged(self, states: Sequence) -> list:
        pairs = zip(self.blocks, states, strict=True)
        return [(before, block.mixer.merged(own)) for block, (before, own) in pairs]

    def __call__(
        self,
        xs: Float[Any, "batch time feature"] | Lookup,
        *,
        mask: Bool[Array, "batch time"] | None = None,
        states: Sequence | None = None,
    ) -> Encoded:
        x = as_array(xs)
        x = self.embedding(x if mask is None else jnp.where(mask[..., None], x, 0))
        after = []
        for block, state in zip(self.blocks, states or [None] * self.layers, strict=True):
            x, state = block(x, mask, state)
            after.append(state)
        x = self.norm(x) if mask is None else jnp.where(mask[..., None], self.norm(x), 0)
        ends = [at_end(x, mask, reverse) for reverse in range(1 + self.bidirectional)]
        return Encoded(x, jnp.stack(ends).mean(0), after)

    def step(
        self, x: Float[Array, "batch feature"], states: Sequence, key: Any = None, time: Any = 0
    ) -> tuple[Float[Array, "batch width"], list]:
        """As `Recurrent.step`."""
        if self.bidirectional:
            raise ValueError("A bidirectional stack needs the whole sequence. Call it, not `step`.")
        xs, after = self.embedding(x[:, None]), []
        for layer, (block, state) in enumerate(zip(self.blocks, states, strict=True)):
            own = None if key is None else jax.random.fold_in(key, layer)
            xs, state = block(xs, None, state, own, time)
            after.append(state)
        return self.norm(xs)[:, 0], after
