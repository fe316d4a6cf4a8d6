"""The parts of a forecasting network: one reads the window, and the others give the steps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from seqjax.layers.feedforward import CausalConvolution, Flat
from seqjax.layers.linear import linear
from seqjax.layers.network import OwnNetwork, make_network
from seqjax.layers.recurrent import Encoded
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.windows import Geometry, Window
from seqjax.tasks.forecast.networks.framing import Frame, Framing

_FUTURE_UNITS = 32
_FEEDFORWARD = {"dense": Flat, "cnn": CausalConvolution}


class Encoder(nnx.Module):
    def __init__(self, config: ForecastConfig, geometry: Geometry, rngs: nnx.Rngs) -> None:
        self.framing = Framing(
            geometry.numeric,
            geometry.future,
            config.patch,
            config.window_scaling,
            config.from_last,
            config.relative,
            config.changes,
            config.difference,
            geometry.padded,
            causal=config.strategy == "seq2seq",
        )
        self.steps = geometry.lookback // self.framing.patch
        # What a transformer hands to a decoder, and that goes on with.
        decoded = -(-geometry.horizon // config.patch)
        self.context = self.steps + decoded if config.strategy == "encoder_decoder" else 0
        self.inputs = self.framing.width(geometry.past, geometry.known)
        self.embedding = linear(self.inputs, config.embedding, rngs) if config.embedding else None
        features = config.embedding or self.inputs
        self.network: Any = (
            _FEEDFORWARD[config.model](self.steps, features, config, rngs)
            if config.model in _FEEDFORWARD
            else make_network(config, features, rngs, self.context)
        )
        if isinstance(self.network, OwnNetwork) and self.framing.causal:
            self.network.require_causal("--strategy=seq2seq")

    def __call__(self, window: Window) -> tuple[Encoded, Frame]:
        inputs, frame = self.framing.show(window)
        if self.embedding:
            inputs = jax.nn.relu(self.embedding(inputs))
        if not self.framing.padded or isinstance(self.network, Flat | CausalConvolution):
            return self.network(inputs), frame
        patch = self.framing.patch
        return self.network(inputs, mask=window.real[:, patch - 1 :: patch]), frame


class Head(nnx.Module):
    """A linear map from a state to every step.

    Columns known in advance go through a small network that all steps share, so that a step's
    price or holiday acts on that step.
    """

    def __init__(
        self, width: int, shape: tuple[int, int, int], future: int, rngs: nnx.Rngs
    ) -> None:
        steps, columns, kinds = self.shape = shape
        self.future = future
        # Small at first, so that training starts near the last value.
        self.linear = linear(width, steps * columns * kinds, rngs, gain=0.1)
        if future:
            self.from_state = linear(width, _FUTURE_UNITS, rngs)
            self.from_future = linear(future, _FUTURE_UNITS, rngs)
            self.effect = linear(_FUTURE_UNITS + future, columns * kinds, rngs, gain=0.1)

    def __call__(
        self, state: Float[Array, "*batch width"], known: Float[Array, "*batch step known"]
    ) -> Float[Array, "*batch step column kind"]:
        shape = (*state.shape[:-1], *self.shape)
        outputs = self.linear(state).reshape(shape)
        if not self.future:
            return outputs
        ahead = known[..., : self.future]
        mixed = jax.nn.relu(self.from_state(state)[..., None, :] + self.from_future(ahead))
        return outputs + self.effect(jnp.concatenate([mixed, ahead], axis=-1)).reshape(shape)


class Shortcut(nnx.Module):
    """A linear map from a column's own past to its steps ahead, as in LSTNet (Lai et al. 2018).

    It copies a season or extends a trend at any amplitude, which a bounded state does badly.
    """

    def __init__(self, lookback: int, steps: int, from_last: bool) -> None:
        # Measured from itself the last value is zero, and Adam would follow its rounding errors.
        self.rows = lookback - from_last
        self.kernel = nnx.Param(np.zeros((lookback, steps), np.float32))

    def __call__(
        self,
        past: Float[Array, "batch lookback column"],
        levels: Float[Array, "batch origin column"],
        origins: range,
    ) -> Float[Array, "batch origin step column"]:
        """`origins` says how many rows of `past` each forecast may see."""
        lookback, first = past.shape[1], past[:, :1]
        padded = jnp.pad(self.kernel[...][: self.rows], ((0, 2 * lookback - self.rows), (0, 0)))
        kernels = jnp.stack([padded[lookback - seen :][:lookback] for seen in origins])
        # kernels @ (past - level), without a copy of the past for each origin.
        moves = jnp.einsum("blc,ols->bosc", past - first, kernels)
        return moves - jnp.einsum("boc,os->bosc", levels - first, kernels.sum(axis=1))
