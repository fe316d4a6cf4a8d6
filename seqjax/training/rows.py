"""Training a table of which a batch reads only a few rows, such as an embedding.

The loss sees those rows alone, so only their gradient is formed and crosses between devices.
"""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array


@dataclasses.dataclass(frozen=True)
class Table:
    # Its place among the model's parameters. Among packed ones it is the last.
    place: int
    # all: the ordinary optimizer. used: other rows and their moments stand still. none: frozen.
    updates: Literal["all", "used", "none"]

    def narrowed(self, tree: Any, rows: Array) -> Any:
        """The table cut down to `rows`, in every list of packed parameters that `tree` holds."""
        return self._changed(lambda table: table.at[rows].get(mode="clip"), tree)

    def widened(self, part: Any, whole: Any, rows: Array) -> Any:
        """The reverse: `part`, with its rows written into the tables of `whole`."""
        if self.updates == "none":
            return self._changed(lambda _, table: table, part, whole)
        return self._changed(lambda new, old: old.at[rows].set(new, mode="drop"), part, whole)

    def full_gradient(self, grads: list[Array], params: list[Array], rows: Array) -> list[Array]:
        return self.widened(grads, self._changed(jnp.zeros_like, params), rows)

    def held(self, params: list[Array]) -> list[Array]:
        """The model's own parameters, with no gradient for a frozen table."""
        frozen = self.place if self.updates == "none" else None
        return [jax.lax.stop_gradient(p) if i == frozen else p for i, p in enumerate(params)]

    def _changed(self, change: Any, *trees: Any) -> Any:
        def in_list(first: Any, *others: Any) -> Any:
            if not isinstance(first, list) or not first:
                return first
            return [*first[:-1], change(*(packed[-1] for packed in (first, *others)))]

        return jax.tree.map(in_list, *trees, is_leaf=lambda node: isinstance(node, list))
