"""Muon (Jordan et al. 2024), with its Newton-Schulz products shared among the devices."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from seqjax.scan.products import times, transposed
from seqjax.training import devices

_MOMENTUM, _ITERATIONS = 0.95, 3
_A, _B, _C = 3.4445, -4.7750, 2.0315
# Steps are then as large as Adam's, and one rate serves both. Liu et al. 2025.
_ROOT_MEAN_SQUARE = 0.2


def muon(rate: Array, weight_decay: Array) -> optax.GradientTransformation:
    """For matrices, inside `spmd`."""
    return optax.chain(
        optax.trace(_MOMENTUM, nesterov=True),
        optax.stateless(lambda updates, _: _orthogonalized(updates)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )


def _orthogonalized(updates: Any) -> Any:
    """Each device takes some rows of each tall matrix. They meet only to add up Gram matrices."""
    matrices, tree = jax.tree.flatten(updates)
    tall = [matrix if len(matrix) >= matrix.shape[1] else transposed(matrix) for matrix in matrices]
    shares = devices.own_share(tall)
    for iteration in range(_ITERATIONS):
        grams = jax.lax.psum([times(transposed(x), x) for x in shares], devices.AXIS)
        pairs = zip(shares, grams, strict=True)
        shares = [_iterated(*(pair if iteration else _normalized(*pair))) for pair in pairs]
    whole = [x * _ROOT_MEAN_SQUARE * len(x) ** 0.5 for x in devices.joined_shares(shares, tall)]
    pairs = zip(whole, matrices, strict=True)
    return jax.tree.unflatten(
        tree, [x if x.shape == matrix.shape else transposed(x) for x, matrix in pairs]
    )


def _normalized(x: Float[Array, "row column"], gram: Array) -> tuple[Array, Array]:
    """The Gram matrix bounds the singular values more tightly than `x`, which spares iterations."""
    largest = jnp.maximum(gram.diagonal().max(), 1e-30)
    squared = largest * jnp.maximum(jnp.linalg.norm(gram / largest), 1)
    return x * jax.lax.rsqrt(squared), gram / squared


def _iterated(x: Float[Array, "row column"], gram: Array) -> Array:
    return _A * x + times(x, _B * gram + _C * times(gram, gram))
