"""A stack of any cell, in one direction or both."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.cells.cell import Cell, State, Weights
from seqjax.cells.table import find_cell
from seqjax.layers.dropout import Dropout, hashed
from seqjax.layers.linear import drawn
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
        self.width = hidden * self.directions
        self.dropout, self.drop_last = Dropout(dropout, rngs), drop_last
        self.recurrent_dropout = Dropout(recurrent_dropout, rngs)
        sizes = [features] * self.directions + [self.width] * self.directions * (layers - 1)
        draws = [functools.partial(self.cell.initial_weights, size, hidden) for size in sizes]
        weights = [drawn(draw, rngs.params()) for draw in draws]
        self.weights = nnx.data(jax.tree.map(lambda w: nnx.Param(w.astype(param_dtype)), weights))
        self.products: list[dict[str, nnx.Variable]] = nnx.data([])

    def precompute(self, table: Float[Array, "row feature"]) -> None:
        """For weights that are final, and inputs that are all looked up in this table: makes the
        first layer's products of each row once, and not at every call."""
        firsts = map(self._weights, range(self.directions))
        products = [input_products(self.cell, weights, table) for weights in firsts]
        self.products = nnx.data(jax.tree.map(nnx.Variable, products))

    def initial_states(self, batch: int) -> list[State]:
        dtype = jax.tree.leaves(self._weights(0))[0].dtype
        return [self.cell.initial_state(batch, self.hidden, dtype)] * len(self.weights)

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
                    dropout_mask=self.recurrent_dropout.mask((batch, self.hidden)),
                )
                both.append(outputs)
                finals.append(final)
            top = jnp.concatenate(both, -1)
            xs = top = self.dropout(top) if self.drop_last or layer + 1 < self.layers else top
        last = jnp.concatenate([end[self.cell.output] for end in finals[-self.directions :]], -1)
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
        if key is None and (self.dropout.is_active or self.recurrent_dropout.is_active):
            raise ValueError("In training, `step` needs a key for its dropout. Or call `eval()`.")
        after = []
        for layer, state in enumerate(states):
            mask = self.recurrent_dropout.mask((x.shape[0], self.hidden), key, 2 * layer)
            x, state = step(self.cell, self._weights(layer), x, state, mask)
            if self.drop_last or layer + 1 < self.layers:
                x = self.dropout(x, key, hashed(2 * layer + 1, time))
            after.append(state)
        return x, after

    def _weights(self, index: int) -> Weights:
        return {name: {k: v[...] for k, v in w.items()} for name, w in self.weights[index].items()}
