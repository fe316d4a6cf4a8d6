"""Runs a linear cell over many steps at once.

Its one step is mapped over every time and example, so each product is a large one. Only the
recurrences join the times: under that `vmap` they see all rows, and run their parallel forms.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from seqjax.cells import recurrences
from seqjax.cells.cell import Cell, State
from seqjax.scan import chunkwise
from seqjax.scan.maps import as_key
from seqjax.scan.products import matmul, on_cpu


@dataclasses.dataclass(eq=False)
class _Carried:
    """Stands in for an array of the state. It has no arithmetic, so a cell cannot read it."""

    state: Float[Array, "batch *shape"]
    valid: Bool[Array, "time batch"] | None
    steps: int

    def through(self, recurrence: Callable, *given: Any) -> Any:
        """`recurrence` gives the last state and results for each time, from arrays for each."""

        def whole(fixed: tuple, *rows: Any) -> tuple:
            timed = jax.tree.map(lambda a: a.reshape(self.steps, -1, *a.shape[1:]), rows)
            last, results = recurrence(*fixed, *timed)
            return last, jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), results)

        rows = self.steps * len(self.state)
        self.state, results = _on_all_rows(whole, rows, (self.state, self.valid), *given)
        return results


def scan_parallel(
    cell: Cell,
    matrices: dict[str, Array],
    params: dict,
    state: State,
    xs: Float[Array, "time batch feature"],
    valid: Bool[Array, "time batch"] | None,
    seeds: Array | None,
) -> tuple[State, Float[Array, "time batch hidden"]]:
    steps, batch, _ = xs.shape

    def product(name: str, parts: list[Array]) -> Array:
        return _on_all_rows(_product, steps * batch, matrices[name], jnp.concatenate(parts))[1]

    def step(x: Array, seed: Any) -> tuple[State, Array]:
        carried = jax.tree.map(lambda array: _Carried(array, valid, steps), state)
        _, output = cell.apply(product, lambda vector: vector, params, carried, x, as_key(seed))
        return jax.tree.map(lambda each: each.state, carried), output

    rows = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), (xs, seeds))
    state, outputs = jax.vmap(step, out_axes=(None, 0))(*rows)
    return state, _or(valid, outputs.reshape(steps, batch, -1), 0)


def _on_all_rows(whole: Callable, rows: int, fixed: Any, *given: Any) -> tuple:
    """Under `vmap`, `whole` gets every row, and gives a shared result and each one's."""

    def spread(array: Array, is_mapped: bool = False) -> Array:
        return array if is_mapped else jnp.broadcast_to(array, (rows, *jnp.shape(array)))

    @jax.custom_batching.custom_vmap
    def one(fixed: Any, *given: Any) -> tuple:
        shared, each = whole(fixed, *jax.tree.map(spread, given))
        return shared, jax.tree.map(lambda array: array[0], each)

    @one.def_vmap
    def every(_: int, mapped: list, fixed: Any, *given: Any) -> tuple:
        shared, each = whole(fixed, *jax.tree.map(spread, given, tuple(mapped[1:])))
        return (shared, each), (
            jax.tree.map(lambda _: False, shared),
            jax.tree.map(lambda _: True, each),
        )

    return one(fixed, *given)


def _product(matrix: Array, rows: Float[Array, "row in"]) -> tuple[None, Array]:
    if matrix.ndim == 2:
        return None, matmul(rows, matrix)
    pairs = zip(jnp.split(rows, len(matrix), 1), matrix, strict=True)
    return None, jnp.concatenate([matmul(*pair) for pair in pairs], 1)


def _or(valid: Any, values: Array, at_padding: float) -> Array:
    if valid is None:
        return values
    return jnp.where(jnp.expand_dims(valid, range(2, values.ndim)), values, at_padding)


def _running(times: Callable, plus: Callable, h: Array, a: Array, b: Array) -> Array:
    """Each h = plus(times(a, h), b). A CPU is fastest with the loop, which does the least work."""
    if on_cpu():
        return jax.lax.scan(lambda h, ab: (plus(times(ab[0], h), ab[1]),) * 2, h, (a, b))[1]

    def joined(first: tuple, then: tuple) -> tuple:
        return times(then[0], first[0]), plus(times(then[0], first[1]), then[1])

    a, b = jax.lax.associative_scan(joined, (a, b))
    return plus(times(a, h[None]), b)


@recurrences.diagonal.register
def _diagonal(h: _Carried, a: Any, b: Any) -> Array:
    def run(h: Array, valid: Any, a: Array, b: Array) -> tuple:
        hs = _running(jnp.multiply, jnp.add, h, _or(valid, a, 1), _or(valid, b, 0))
        return hs[-1], hs

    shape = h.state.shape[1:]
    return h.through(
        run, jax.lax.broadcast_to_rank(jnp.asarray(a), len(shape)), jnp.broadcast_to(b, shape)
    )


@recurrences.stabilized.register
def _stabilized(m: _Carried, log_forget: Array, log_input: Array) -> tuple:
    def run(m: Array, valid: Any, log_f: Array, log_i: Array) -> tuple:
        given = m, _or(valid, log_f, 0), _or(valid, log_i, -1e30)
        ms = _running(jnp.add, jnp.maximum, *jax.lax.stop_gradient(given))
        return ms[-1], jnp.concatenate([m[None], ms[:-1]])

    return recurrences.stabilized(m.through(run, log_forget, log_input), log_forget, log_input)


@recurrences.matrix_memory.register
def _matrix_memory(
    memory: _Carried, query: Array, key: Array, value: Array, log_decay: Array, beta: Any = None
) -> tuple:
    def run(
        first: Array, valid: Any, q: Array, k: Array, v: Array, log_decay: Array, beta: Any
    ) -> tuple:
        return chunkwise.matrix_memory(
            first, q, _or(valid, k, 0), v, _or(valid, log_decay, 0), beta
        )

    return memory, memory.through(run, query, key, value, log_decay, beta)
