"""The recurrences of linear cells, each for one step.

A cell that changes its state only through these can be run over many steps at once. The scan then
hands it a stand-in for each array of the state, and registers their parallel forms for that type.
"""

from functools import singledispatch
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@singledispatch
def diagonal(h: Any, a: Array, b: Array) -> Array:
    """The next state, a * h + b. Any of them may be complex."""
    return a * h + b


@singledispatch
def matrix_memory(
    memory: Float[Any, "head key value"],
    query: Float[Array, "#head key"],
    key: Float[Array, "#head key"],
    value: Float[Array, "head value"],
    log_decay: Float[Array, " head"],
    beta: Float[Array, " head"] | None = None,
) -> tuple[Float[Array, "head key value"], Float[Array, "head value"]]:
    """Decays the memory, writes the value under the key, and gives it and the query's value.

    With `beta` it is the delta rule: the key's old value moves that far towards the new one.
    """
    memory = jnp.exp(log_decay)[:, None, None] * memory
    if beta is not None:
        value = beta[:, None] * (value - (key[..., None] * memory).sum(1))
    memory = memory + key[..., None] * value[:, None]
    return memory, (query[..., None] * memory).sum(1)


@singledispatch
def stabilized(m: Any, log_forget: Array, log_input: Array) -> tuple[Array, Array, Array]:
    """For exponential gates: the next scale m, and both logarithms in that scale, so that neither
    is above 0. Beck et al. 2024. The scale cancels in a cell's output, so it has no gradient."""
    new = jax.lax.stop_gradient(jnp.maximum(log_forget + m, log_input))
    return new, log_forget + (m - new), log_input - new
