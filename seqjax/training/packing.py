"""Parameters laid end to end, so that the optimizer works on two arrays and not on dozens.

XLA compiles a few kernels for each array, and CPU devices wait for each other once for each.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqjax.training.applied import Params


@dataclasses.dataclass(frozen=True)
class Packing:
    """Packed parameters are all matrices as one row, the rest as one vector, and then the table,
    if there is one. So weight decay still knows a matrix by its two axes."""

    shapes: tuple[tuple[int, ...], ...]
    # The place of the table, of which a step may see only some rows.
    table: int | None

    def packed(self, params: Params) -> list[np.ndarray]:
        return self.cut(np.concatenate([np.ravel(param) for param in self.in_order(params)]))

    def unpacked(self, packed: Sequence[Any]) -> Params:
        """On the host or in a step, wherever `packed` is."""
        params = {} if self.table is None else {self.table: packed[2]}
        for places, array in zip(self._groups(), packed, strict=False):
            flat, start = array.ravel(), 0
            for place in places:
                end = start + math.prod(self.shapes[place])
                params[place], start = flat[start:end].reshape(self.shapes[place]), end
        return [params[place] for place in sorted(params)]

    def in_order(self, params: Params) -> Params:
        matrices, rest = self._groups()
        table = [] if self.table is None else [self.table]
        return [params[place] for place in matrices + rest + table]

    def cut(self, vector: Any) -> list[Any]:
        """Packed parameters, from those of `in_order` laid end to end."""
        first, second = np.cumsum(
            [sum(math.prod(self.shapes[p]) for p in g) for g in self._groups()]
        )
        packed = [vector[None, :first], vector[first:second]]
        if self.table is None:
            return packed
        return [*packed, vector[second:].reshape(-1, self.shapes[self.table][1])]

    def _groups(self) -> tuple[list[int], list[int]]:
        places = [place for place in range(len(self.shapes)) if place != self.table]
        matrices = [place for place in places if len(self.shapes[place]) > 1]
        return matrices, [place for place in places if place not in matrices]


def end_to_end(arrays: Sequence[Array]) -> Float[Array, " number"]:
    """Filled in piece by piece, because XLA's fused concatenation can take 50 ns a number."""
    starts = np.cumsum([0, *(array.size for array in arrays)])
    # Seeing zeros, XLA would make the first piece a padding, which is as slow.
    vector = jax.lax.optimization_barrier(jnp.zeros(starts[-1]))
    for start, array in zip(starts, arrays, strict=False):
        vector = jax.lax.dynamic_update_slice(vector, array.ravel(), (start,))
    return vector
