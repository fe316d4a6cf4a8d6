"""A stack of any cell, in one direction or both."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.base.errors import UserError
from seqjax.cells.affine import AffineCell
from seqjax.cells.cell import Cell, State, Weights
from seqjax.cells.table import find_cell
from seqjax.layers.dropout import Dropout, Keys, hashed
from seqjax.layers.linear import drawn
from seqjax.layers.variables import Frozen
from seqjax.scan.check import explaining_faults
from seqjax.scan.inputs import Lookup, input_products
from seqjax.scan.loop import scan, step
from seqjax.scan.maps import trace


class Encoded(NamedTuple):
    """What a network makes of a batch of sequences. XLA drops the parts that nobody reads."""

    outputs: Float[Array, "batch time width"]
    last: Float[Array, "batch width"]
    states: Sequence[State] = ()


class Recurrent(nnx.Module):
    """Weights and states are listed as in PyTorch: layer by layer, forward before backward.

    Without `drop_last`, dropout acts only between the layers.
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
        drop_last: bool = True,
        param_dtype: Any = np.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.cell = find_cell(cell) if isinstance(cell, str) else cell
        self.hidden, self.layers, self.directions = hidden, layers, 2 if bidirectional else 1
        self.dropout, self.drop_last = Dropout(dropout, rngs), drop_last
        self.recurrent_dropout = Dropout(recurrent_dropout, rngs)
        weights, traces = [], []
        for _ in range(layers):
            draw = functools.partial(self.cell.initial_weights, features, hidden)
            with explaining_faults(features, hidden):
                weights += [drawn(draw, rngs.params()) for _ in range(self.directions)]
                traces.append(trace(self.cell, weights[-1], features))
            features = self.width = traces[-1].width * self.directions
        self.traces = tuple(traces)
        if recurrent_dropout and not traces[0].dropout_width:
            raise UserError(
                "--recurrent_dropout has no effect on this cell, which multiplies no vector of its "
                "state by a matrix. Leave it out."
            )
        self.keys = Keys(rngs) if traces[0].reads_key else None

        def variable(path: Any, weight: Array) -> nnx.Variable:
            is_state = path[1].key == "state" and not isinstance(self.cell, AffineCell)
            return Frozen(weight) if is_state else nnx.Param(weight.astype(param_dtype))

        self.weights = nnx.data(jax.tree.map_with_path(variable, weights))
        self.products: list[dict[str, nnx.Variable]] = nnx.data([])

    def precompute(self, table: Float[Array, "row feature"]) -> None:
        """For weights that are final, and inputs that are all looked up in this table: makes the
        first layer's products of each row once, and not at every call."""
        firsts = map(self._weights, range(self.directions))
        products = [input_products(self.cell, weights, table) for weights in firsts]
        self.products = nnx.data(jax.tree.map(nnx.Variable, products))

    def initial_states(self, batch: int) -> list[State]:
        return [self.cell.initial_state(self._weights(i), batch) for i in range(len(self.weights))]

    def merged(self, states: Sequence[State]) -> list[State]:
        """Each layer's directions as their mean, from which a one-way stack can go on."""
        layers = (states[i : i + self.directions] for i in range(0, len(states), self.directions))
        return [
            jax.tree.map(lambda *both: jnp.stack(both).mean(0).astype(both[0].dtype), *each)
            for each in layers
        ]

    def __call__(
        self,
        xs: Float[Array, "batch time feature"] | Lookup,
        *,
        mask: Bool[Array, "batch time"] | None = None,
        states: Sequence[State] | None = None,
    ) -> Encoded:
        finals, batch = [], (xs.ids if isinstance(xs, Lookup) else xs).shape[0]
        for layer in range(self.layers):
            both = []
            for index in range(layer * self.directions, (layer + 1) * self.directions):
                if self.products and isinstance(xs, Lookup):
                    xs = xs._replace(products={n: p[...] for n, p in self.products[index].items()})
                outputs, final = scan(
                    self.cell,
                    self._weights(index),
                    xs,
                    states[index] if states else None,
                    mask=mask,
                    reverse=index % self.directions == 1,
                    dropout_mask=self.recurrent_dropout.mask(
                        (batch, self.traces[layer].dropout_width)
                    ),
                    key=self.keys() if self.keys else None,
                )
                both.append(outputs)
                finals.append(final)
            top = jnp.concatenate(both, -1)
            xs = top = self.dropout(top) if self.drop_last or layer + 1 < self.layers else top
        if isinstance(self.cell, AffineCell):  # With these ends, no other output need be kept.
            ends = [final[self.cell.output] for final in finals[-self.directions :]]
        else:
            ends = [at_end(outputs, mask, reverse) for reverse, outputs in enumerate(both)]
        last = jnp.concatenate(ends, -1)
        return Encoded(top, self.dropout(last) if self.drop_last else last, finals)

    def step(
        self,
        x: Float[Array, "batch feature"],
        states: Sequence[State],
        key: Any = None,
        time: Any = 0,
    ) -> tuple[Float[Array, "batch width"], list[State]]:
        """One step. Dropout needs one `key` for the whole sequence, and each step's `time`."""
        if self.directions > 1:
            raise ValueError("A bidirectional stack needs the whole sequence. Call it, not `step`.")
        is_random = self.keys is not None and not self.keys.deterministic
        if key is None and (
            is_random or self.dropout.is_active or self.recurrent_dropout.is_active
        ):
            raise ValueError("In training, `step` needs a key for its dropout. Or call `eval()`.")
        after = []
        for layer, state in enumerate(states):
            shape, label = (
                (x.shape[0], self.traces[layer].dropout_width),
                hashed(2 * layer + 1, time),
            )
            mask = self.recurrent_dropout.mask(shape, key, 2 * layer)
            own = self.keys(key, label) if self.keys else None
            x, state = step(self.cell, self._weights(layer), x, state, mask, own)
            if self.drop_last or layer + 1 < self.layers:
                x = self.dropout(x, key, label)
            after.append(state)
        return x, after

    def _weights(self, index: int) -> Weights:
        return jax.tree.map(
            lambda w: w[...], self.weights[index], is_leaf=lambda w: isinstance(w, nnx.Variable)
        )


def at_end(outputs: Float[Array, "batch time width"], mask: Any, reverse: Any = False) -> Array:
    """At each sequence's last real step, or with `reverse` at its first."""
    if mask is None:
        return outputs[:, 0 if reverse else -1]
    time = mask.argmax(1) if reverse else mask.shape[1] - 1 - mask[:, ::-1].argmax(1)
    return jnp.take_along_axis(outputs, time[:, None, None], 1)[:, 0]
