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

from seqjax.scan.products import on_cpu
from seqjax.training.applied import Params


@dataclasses.dataclass(frozen=True)
class Packing:
    """Packed parameters are the matrices as one row, the rest as one vector, and last the table,
    of those that a model has. So weight decay still knows a matrix by its two axes."""

    shapes: tuple[tuple[int, ...], ...]
    # The place of the table, of which a step may see only some rows.
    table: int | None

    def packed(self, params: Params) -> list[np.ndarray]:
        return self.cut(np.concatenate([np.ravel(param) for param in self.in_order(params)]))

    def unpacked(self, packed: Sequence[Any]) -> Params:
        """On the host or in a step, wherever `packed` is."""
        params = {} if self.table is None else {self.table: packed[-1]}
        for places, array in zip(self._groups(), packed, strict=False):
            flat, start = array.ravel(), 0
            for place in places:
                end = start + math.prod(self.shapes[place])
                params[place], start = flat[start:end].reshape(self.shapes[place]), end
        return [params[place] for place in sorted(params)]

    def in_order(self, params: Params) -> Params:
        table = [] if self.table is None else [params[self.table]]
        return [params[place] for places in self._groups() for place in places] + table

    def cut(self, vector: Any) -> list[Any]:
        """Packed parameters, from those of `in_order` laid end to end."""
        packed, start = [], 0
        for places in self._groups():
            end = start + sum(math.prod(self.shapes[place]) for place in places)
            packed.append(
                vector[None, start:end] if self._is_matrix(places[0]) else vector[start:end]
            )
            start = end
        if self.table is not None:
            packed.append(vector[start:].reshape(-1, self.shapes[self.table][1]))
        return packed

    def _groups(self) -> list[list[int]]:
        places = [place for place in range(len(self.shapes)) if place != self.table]
        groups = ([p for p in places if self._is_matrix(p) == kind] for kind in (True, False))
        return [group for group in groups if group]

    def _is_matrix(self, place: int) -> bool:
        return len(self.shapes[place]) > 1


def end_to_end(arrays: Sequence[Array]) -> Float[Array, " number"]:
    """On a CPU it is filled in piece by piece: a fused concatenation can take 50 ns a number."""
    if not on_cpu():
        return jnp.concatenate([array.ravel() for array in arrays])
    starts = np.cumsum([0, *(array.size for array in arrays)])
    # Seeing zeros, XLA would make the first piece a padding, which is as slow.
    vector = jax.lax.optimization_barrier(jnp.zeros(starts[-1]))
    for start, array in zip(starts, arrays, strict=False):
        vector = jax.lax.dynamic_update_slice(vector, array.ravel(), (start,))
    return vector
