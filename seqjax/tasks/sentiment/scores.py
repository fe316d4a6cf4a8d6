"""How good a classifier's answers are."""

from typing import Any

import numpy as np
import optax
from jaxtyping import Array
from scipy import special

_Z = 1.959964


def summed_loss(logits: Array, labels: Array) -> tuple[Array, Array, None]:
    """The training loss, the number of texts in it, and no carry. A label of -1 is padding."""
    real = labels >= 0
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels * real)
    return (losses * real).sum(), real.sum(), None


def score(logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """A label past the logits is a class that training never saw, and so a mistake."""
    matrix = confusion(logits, labels)
    right, involved = np.diag(matrix), matrix.sum(0) + matrix.sum(1)
    return {
        "accuracy": float(right.sum() / len(labels)),
        "accuracy_interval": wilson(int(right.sum()), len(labels)),
        "macro_f1": float(np.mean(2 * right[involved > 0] / involved[involved > 0])),
        "loss": _loss(logits, labels),
        "examples": len(labels),
    }


def confusion(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Counts by true class and by answer."""
    size = max(logits.shape[1], labels.max() + 1)
    return np.bincount(labels * size + logits.argmax(1), minlength=size**2).reshape(size, size)


def wilson(right: int, total: int) -> list[float]:
    """Wilson's 95% interval for a proportion."""
    half = _Z * (right * (total - right) / total + _Z**2 / 4) ** 0.5
    return [(right + _Z**2 / 2 + side * half) / (total + _Z**2) for side in (-1, 1)]


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to divide logits by, so that probabilities mean what they say. Guo et al. 2017."""
    # A little doubt in the labels keeps a flawless validation set from asking for certainty.
    doubt, candidates = 1 / (len(labels) + 2), 2 ** np.arange(-4, 4.01, 0.125)
    return float(min(candidates, key=lambda t: _loss(logits / t, labels, doubt)))


def _loss(logits: np.ndarray, labels: np.ndarray, doubt: float = 0) -> float:
    seen = labels < logits.shape[1]
    cross_entropy = -special.log_softmax(logits[seen].astype(float), axis=1)
    at_label = cross_entropy[np.arange(seen.sum()), labels[seen]]
    return float((1 - doubt) * at_label.mean() + doubt * cross_entropy.mean())
