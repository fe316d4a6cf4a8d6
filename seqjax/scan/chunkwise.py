"""A matrix memory over many steps: attention within each chunk, and the memory between chunks.

As in Yang et al. 2024 and 2025. A memory exists only at the chunks' ends.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

CHUNK = 32


def matrix_memory(
    memory: Float[Array, "batch head key value"],
    q: Float[Array, "time batch #head key"],
    k: Float[Array, "time batch #head key"],
    v: Float[Array, "time batch head value"],
    log_decay: Float[Array, "time batch head"],
    beta: Float[Array, "time batch head"] | None,
) -> tuple[Float[Array, "batch head key value"], Float[Array, "time batch head value"]]:
    steps, size = len(q), min(len(q), CHUNK)

    def in_chunks(array: Array) -> Float[Array, "chunk batch head step _"]:
        # A step of zeros neither decays nor writes.
        padded = jnp.pad(array, [(0, -steps % size)] + [(0, 0)] * 3)
        return jnp.moveaxis(padded.reshape(-1, size, *array.shape[1:]), 1, 3)

    q, k, v, log_decay = map(in_chunks, (q, k, v, log_decay[..., None]))
    so_far = jnp.cumsum(log_decay, axis=3)
    # How much of what step j wrote is left at step i.
    is_past = np.tri(size, dtype=bool)[None, None, None]
    left = jnp.exp(jnp.where(is_past, so_far - so_far.mT, -jnp.inf))
    scores, corrections = q @ k.mT * left, None
    if beta is not None:
        # Each write depends on those before it, which is a triangular system of equations.
        beta = in_chunks(beta[..., None])
        corrections = _inverse(beta * (k @ k.mT) * left) * beta.mT

    def chunk(memory: Array, given: tuple) -> tuple[Array, Array]:
        q, k, v, so_far, scores, corrections = given
        kept, end = jnp.exp(so_far), so_far[..., -1:, :]
        if corrections is not None:
            v = corrections @ (v - kept * (k @ memory))
        reads = kept * (q @ memory) + scores @ v
        return jnp.exp(end) * memory + k.mT @ (jnp.exp(end - so_far) * v), reads

    memory, reads = jax.lax.scan(chunk, memory, (q, k, v, so_far, scores, corrections))
    return memory, jax.lax.collapse(jnp.moveaxis(reads, 3, 1), 0, 2)[:steps]


@jax.custom_jvp
def _inverse(lower: Float[Array, "chunk batch head step step"]) -> Array:
    """Of the identity plus what lies below the diagonal, in blocks that double in size.

    `solve_triangular` can wait for ever when each core is a device.
    """
    rows, columns = np.indices(lower.shape[-2:])[:, None, None, None]

    def between(size: int) -> Array:
        return jnp.where((rows > columns) & ((rows ^ columns) // size == 1), lower, 0)

    inverse = (rows == columns) - between(1)
    for power in range(1, (lower.shape[-1] - 1).bit_length()):
        inverse -= inverse @ between(2**power) @ inverse
    return inverse


@_inverse.defjvp
def _inverse_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -inverse @ jnp.tril(tangents[0], -1) @ inverse
