"""A stack of any cell, in one direction or both."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State, Weights
from seqjax.draws import Keys, branch
from seqjax.layers.basic import Dropout
from seqjax.layers.config import NetworkConfig
from seqjax.scan.inputs import Lookup, input_products
from seqjax.scan.loop import scan, step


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
        cell: Cell,
        features: int,
        config: NetworkConfig,
        rng: np.random.Generator,
        drop_last: bool = True,
    ) -> None:
        self.cell, self.hidden, self.layers = cell, config.hidden, config.layers
        self.directions = 2 if config.bidirectional else 1
        self.width = self.hidden * self.directions
        self.dropout, self.drop_last = Dropout(config.dropout), drop_last
        self.recurrent_dropout = Dropout(config.recurrent_dropout)
        weights = [
            cell.initial_weights(self.width if layer else features, self.hidden, rng)
            for layer in range(self.layers)
            for _ in range(self.directions)
        ]
        self.weights = nnx.data(jax.tree.map(nnx.Param, weights))
        self.products: list[dict[str, nnx.Variable]] = nnx.data([])

    def settle_on(self, table: Float[Array, "row feature"]) -> None:
        """For weights that are final, and inputs that are all looked up in this table: makes the
        first layer's products of each row once, and not at every call."""
        firsts = (self._weights_and_keep(index, None)[0] for index in range(self.directions))
        products = [input_products(self.cell, weights, table) for weights in firsts]
        self.products = nnx.data(jax.tree.map(nnx.Variable, products))

    def initial_states(self, batch: int) -> list[State]:
        return [self.cell.initial_state(batch, self.hidden)] * (self.layers * self.directions)

    def __call__(
        self,
        xs: Float[Array, "batch time feature"] | Lookup,
        keys: Keys = None,
        *,
        mask: Bool[Array, "batch time"] | None = None,
        states: Sequence[State] | None = None,
    ) -> Encoded:
        finals = []
        for layer in range(self.layers):
            both = []
            for direction in range(self.directions):
                index = layer * self.directions + direction
                weights, keep = self._weights_and_keep(index, keys)
                start = states[index] if states else None
                if self.products and isinstance(xs, Lookup):
                    xs = xs._replace(products={n: p[...] for n, p in self.products[index].items()})
                outputs, final = scan(
                    self.cell, weights, xs, start, mask=mask, reverse=direction == 1, keep=keep
                )
                both.append(outputs)
                finals.append(final)
            keys = keys if self.drop_last or layer + 1 < self.layers else None
            xs = top = self.dropout(jnp.concatenate(both, -1), branch(keys, 2 * layer + 1))
        last = jnp.concatenate(
            [final[self.cell.output] for final in finals[-self.directions :]], -1
        )
        return Encoded(top, self.dropout(last, branch(keys, 2 * self.layers + 1)), finals)

    def step(
        self, x: Float[Array, "batch feature"], states: Sequence[State], keys: Keys, time: Array
    ) -> tuple[Float[Array, "batch width"], list[State]]:
        """One step of a one-way stack. Give the same keys at every `time` of a sequence."""
        after = []
        for layer, state in enumerate(states):
            weights, keep = self._weights_and_keep(layer, keys)
            x, state = step(self.cell, weights, x, state, keep)
            x = self.dropout(x, branch(branch(keys, 2 * layer + 1), time))
            after.append(state)
        return x, after

    def _weights_and_keep(self, index: int, keys: Keys) -> tuple[Weights, Array | None]:
        # Even labels are for recurrent dropout, odd ones for dropout between layers.
        keep = self.recurrent_dropout.mask(branch(keys, 2 * index), (self.hidden,))
        parts = self.weights[index]
        return {name: {k: v[...] for k, v in parts[name].items()} for name in parts}, keep
