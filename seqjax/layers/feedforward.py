"""Networks without recurrence, to compare against. They are called as `Recurrent` is."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from seqjax.layers.config import NetworkConfig
from seqjax.layers.dropout import Dropout
from seqjax.layers.linear import linear
from seqjax.layers.recurrent import Encoded
from seqjax.scan.inputs import Lookup


class Flat(nnx.Module):
    """Dense ReLU layers on the flattened sequence. Its one output belongs to the last step."""

    def __init__(self, steps: int, features: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.width = config.hidden
        inputs = [steps * features] + [config.hidden] * (config.layers - 1)
        self.layers = nnx.List([linear(size, config.hidden, rngs) for size in inputs])
        self.dropout = Dropout(config.dropout, rngs)

    def __call__(self, xs: Float[Array, "batch time feature"]) -> Encoded:
        x = self.on(xs.reshape(len(xs), -1))
        return Encoded(x[:, None], x)

    def on(self, x: Float[Array, "batch ... feature"]) -> Array:
        for layer in self.layers:
            x = self.dropout(jax.nn.relu(layer(x)))
        return x


class CausalConvolution(nnx.Module):
    """Residual convolutions of width 3 that look only backwards.

    A layer is a run of them with dilations 1, 3, 9, ..., long enough to see the whole sequence.
    """

    def __init__(self, steps: int, features: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.width = config.hidden
        self.dilations = tuple(3**k for k in range(steps) if 3**k < max(steps, 2)) * config.layers
        inputs = [features] + [config.hidden] * (len(self.dilations) - 1)
        self.kernels = nnx.List([linear(3 * size, config.hidden, rngs) for size in inputs])
        self.dropout = Dropout(config.dropout, rngs)

    def __call__(self, xs: Float[Array, "batch time feature"]) -> Encoded:
        steps = xs.shape[1]
        for index, (dilation, kernel) in enumerate(zip(self.dilations, self.kernels, strict=True)):
            padded = jnp.pad(xs, ((0, 0), (2 * dilation, 0), (0, 0)))
            taps = [padded[:, k * dilation : k * dilation + steps] for k in range(3)]
            ys = self.dropout(jax.nn.relu(kernel(jnp.concatenate(taps, -1))))
            xs = xs + ys if index else ys
        return Encoded(xs, xs[:, -1])


class WordConvolution(nnx.Module):
    """ReLU filters over the 3, 4 and 5 steps from each step on. Kim 2014.

    Past the end there are zeros, so padding must be zeros too.
    """

    spans = (3, 4, 5)

    def __init__(self, features: int, filters: int, rngs: nnx.Rngs) -> None:
        self.width = filters * len(self.spans)
        self.kernels = nnx.List([linear(span * features, filters, rngs) for span in self.spans])

    def __call__(self, xs: Float[Array, "batch time feature"]) -> Float[Array, "batch time width"]:
        steps, padded = xs.shape[1], jnp.pad(xs, ((0, 0), (0, max(self.spans) - 1), (0, 0)))
        taps = [padded[:, shift : shift + steps] for shift in range(max(self.spans))]
        pairs = zip(self.spans, self.kernels, strict=True)
        return jax.nn.relu(
            jnp.concatenate([k(jnp.concatenate(taps[:n], -1)) for n, k in pairs], -1)
        )


class FixedContext(nnx.Module):
    """Dense layers on the last three steps. Bengio et al. 2003. Its state is the last two."""

    def __init__(self, features: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.features, self.width = features, config.hidden
        self.dense = Flat(3, features, config, rngs)

    def initial_states(self, batch: int) -> list:
        return [(np.zeros((batch, 2, self.features), np.float32),)]

    def __call__(self, xs: Lookup, *, mask: Any = None, states: Any = None) -> Encoded:
        """Padding must come first, or last."""
        rows = xs.rows() if mask is None else xs.rows() * mask[..., None]
        rows = jnp.concatenate([(states or self.initial_states(len(rows)))[0][0], rows], 1)
        outputs = self.dense.on(jnp.concatenate([rows[:, :-2], rows[:, 1:-1], rows[:, 2:]], -1))
        return Encoded(outputs, outputs[:, -1], [(rows[:, -2:],)])
