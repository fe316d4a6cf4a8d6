"""Matrix products, arranged for the kernels that XLA has.

Their factors are bfloat16 when JAX's precision is set to that: the setting alone is only a hint,
which a CPU ignores. Sums and results stay float32.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.tree_util import Partial
from jaxtyping import Array, Float


def is_reduced() -> bool:
    return jax.default_matmul_precision.value == "bfloat16"


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _in_memory(array: Array) -> Array:
    """On a CPU, written out row by row, and not merged with what comes before or after.

    Only in code that runs device by device, as all tasks' does: `jax.export` refuses a layout.
    """
    if on_cpu() and jax.sharding.get_abstract_mesh().manual_axes:
        return with_layout_constraint(array, Layout(tuple(range(array.ndim))))
    return array


def transposed(matrix: Array) -> Array:
    """By itself. Merged with other work, or into a product, it can take ten times as long."""
    return _in_memory(_in_memory(matrix).T)


def _ready(factor: Array) -> Array:
    if not is_reduced():
        return factor
    # Flat, it has no trace of a transpose, for which XLA would widen the product to float32.
    flat = jax.lax.optimization_barrier(factor.ravel()) if on_cpu() else factor
    return flat.reshape(factor.shape).astype(jnp.bfloat16)


def _product(left: Array, right: Array) -> Array:
    product = jnp.matmul(left, right, preferred_element_type=jnp.float32 if is_reduced() else None)
    # A CPU fails on a product in bfloat16 that has taken in a later transpose.
    return jax.lax.optimization_barrier(product) if is_reduced() and on_cpu() else product


def times(left: Array, right: Array) -> Array:
    """`left @ right`, for use where no gradient is taken."""
    return _product(_ready(left), _ready(right))


def times_at_each_step(
    matrix: Array, batch: int, transpose: bool = False
) -> Callable[[Array], Array]:
    """`times(vector, matrix)`, for a loop to call under `vmap`, with the matrix made ready once."""
    if is_reduced() and on_cpu() and batch == 1:
        # For one row a CPU has no such kernel, and would widen the matrix at every step.
        widened = _as_if_bfloat16(matrix.T if transpose else matrix)
        return Partial(lambda widened, vector: _as_if_bfloat16(vector) @ widened, widened)
    # A CPU repacks the right factor at every call, which in bfloat16 takes a third of the time.
    on_left = is_reduced() and on_cpu() and batch % 16 == 0
    ready = _ready(transposed(matrix) if transpose != on_left else _in_memory(matrix))
    return Partial(_from_the_left if on_left else _from_the_right, ready)


def _as_if_bfloat16(factor: Array) -> Array:
    return jax.lax.reduce_precision(factor, exponent_bits=8, mantissa_bits=7)


def _from_the_right(matrix: Float[Array, "in out"], vector: Array) -> Array:
    return _product(_ready(vector), matrix)


@jax.custom_batching.custom_vmap
def _from_the_left(turned: Float[Array, "out in"], vector: Array) -> Array:
    return _product(turned, _ready(vector))


@_from_the_left.def_vmap
def _columns_from_the_left(_: int, batched: list[bool], turned: Array, rows: Array) -> tuple:
    return transposed(_product(turned, _ready(transposed(rows)))), True


def outer_sum(left: Float[Array, "*row a"], right: Float[Array, "*row b"]) -> Float[Array, "a b"]:
    """The gradient of a matrix, from its inputs and the gradient of its outputs."""
    return times(transposed(left.reshape(-1, left.shape[-1])), right.reshape(-1, right.shape[-1]))


def matmul(x: Float[Array, "*row in"], matrix: Float[Array, "in out"]) -> Float[Array, "*row out"]:
    return _reduced_matmul(x, matrix) if is_reduced() else x @ matrix


@jax.custom_vjp
def _reduced_matmul(x: Array, matrix: Array) -> Array:
    return times(x, matrix)


_reduced_matmul.defvjp(
    lambda x, matrix: (times(x, matrix), (x, matrix)),
    lambda saved, gradient: (times(gradient, transposed(saved[1])), outer_sum(saved[0], gradient)),
)
