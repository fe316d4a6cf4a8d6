"""The training loss of each type of label."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array


def with_padding(labels: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The labels of texts that only fill up a batch become -1."""
    return np.where(real if labels.ndim == real.ndim else real[..., None], labels, -1)


def summed_loss(logits: Array, labels: Array, label_type: str) -> tuple[Array, Array, None]:
    """With the number of texts in it, and no carry."""
    if label_type == "multilabel":
        real, losses = labels[:, 0] >= 0, optax.sigmoid_binary_cross_entropy(logits, labels).sum(1)
    else:
        real = labels >= 0
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels * real)
    if label_type == "ordinal":
        # The ranked probability score (Epstein 1969), under which a near miss costs less.
        is_reached = jnp.arange(logits.shape[1])[None] >= labels[:, None]
        losses += 2 * jnp.square(jax.nn.softmax(logits).cumsum(1) - is_reached).sum(1)
    return (losses * real).sum(), real.sum(), None
