"""How good a classifier's answers are."""

from typing import Any

import numpy as np
import optax
from jaxtyping import Array
from scipy import special

from seqjax.report.example_scores import of_ratio, pseudo_values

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
        "macro_f1": _macro_f1(right, involved),
        "loss": _loss(logits, labels),
        "examples": len(labels),
    }


def by_example(logits: np.ndarray, labels: np.ndarray, name: str) -> np.ndarray:
    answers, seen = logits.argmax(1), labels < logits.shape[1]
    if name == "accuracy":
        return (answers == labels).astype(float)
    if name == "loss":
        losses = -special.log_softmax(logits.astype(float), axis=1)
        return of_ratio(losses[np.arange(len(labels)), labels * seen] * seen, seen)
    # Texts with the same label and answer have the same effect.
    matrix = confusion(logits, labels)
    cells, which = np.unique([labels, answers], axis=1, return_inverse=True)
    right, involved, classes = (
        np.diag(matrix),
        matrix.sum(0) + matrix.sum(1),
        np.arange(len(matrix)),
    )
    without = [
        _macro_f1(
            right - (classes == label) * (label == answer),
            involved - (classes == label) - (classes == answer),
        )
        for label, answer in cells.T
    ]
    return pseudo_values(_macro_f1(right, involved), np.array(without)[which])


def _macro_f1(right: np.ndarray, involved: np.ndarray) -> float:
    return float((2 * right / involved.clip(1)).sum() / max((involved > 0).sum(), 1))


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
