"""Matrix products that take their factors in bfloat16 when JAX's precision is set to that.

JAX's setting is only a hint, which a CPU ignores. Sums and results stay float32.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def is_reduced() -> bool:
    return jax.default_matmul_precision.value == "bfloat16"


def rounded(factor: Array) -> Array:
    return factor.astype(jnp.bfloat16) if is_reduced() else factor


def times(left: Array, right: Array) -> Array:
    """`left @ right`, for use where no gradient is taken."""
    return jnp.matmul(rounded(left), rounded(right), preferred_element_type=jnp.float32)


def outer_sum(left: Float[Array, "*row a"], right: Float[Array, "*row b"]) -> Float[Array, "a b"]:
    """The gradient of a matrix, from what entered it and the gradient of what left."""
    return times(left.reshape(-1, left.shape[-1]).T, right.reshape(-1, right.shape[-1]))


def matmul(x: Float[Array, "*row in"], matrix: Float[Array, "in out"]) -> Float[Array, "*row out"]:
    return _reduced_matmul(x, matrix) if is_reduced() else x @ matrix


@jax.custom_vjp
def _reduced_matmul(x: Array, matrix: Array) -> Array:
    return times(x, matrix)


_reduced_matmul.defvjp(
    lambda x, matrix: (times(x, matrix), (x, matrix)),
    lambda saved, slope: (times(slope, saved[1].T), outer_sum(saved[0], slope)),
)
