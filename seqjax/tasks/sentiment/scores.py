"""How good a classifier's answers are. A label past the logits is a class unseen in training."""

from typing import Any

import numpy as np
from scipy import special

from seqjax.report.example_scores import of_groups, of_ratio, pseudo_values

_Z = 1.959964


def score(
    logits: np.ndarray, answers: np.ndarray, labels: np.ndarray, values: np.ndarray | None = None
) -> dict[str, Any]:
    """With several labels a text, accuracy asks for just the right set. `values` are for MAE."""
    right, loss = int(are_right(answers, labels).sum()), losses(logits, labels)
    return {
        "accuracy": right / len(labels),
        "accuracy_interval": wilson(right, len(labels)),
        **f1_scores(answers, labels),
        **({} if values is None else {"mae": float(abs(values[answers] - values[labels]).mean())}),
        "loss": float(loss[0].sum() / loss[1].sum()),
        "examples": len(labels),
    }


def are_right(answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 1:
        return answers == labels
    return (answers == labels[:, : answers.shape[1]]).all(1) & (answers.sum(1) == labels.sum(1))


def tallies(answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class: its right answers, all its answers, and its texts."""
    if labels.ndim == 1:
        size = max(answers.max(), labels.max()) + 1
        return np.array(
            [np.bincount(x, minlength=size) for x in (labels[answers == labels], answers, labels)]
        )
    answers = np.pad(answers, ((0, 0), (0, labels.shape[1] - answers.shape[1])))
    return np.array([(answers & labels).sum(0), answers.sum(0), labels.sum(0)])


def f1_scores(answers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    right, given, wanted = tallies(answers, labels)
    micro = {"micro_f1": float(2 * right.sum() / max((given + wanted).sum(), 1))}
    return (micro if labels.ndim > 1 else {}) | {"macro_f1": _macro_f1(right, given + wanted)}


def losses(logits: np.ndarray, labels: np.ndarray, doubt: float = 0) -> tuple[np.ndarray, Any]:
    """Each text's cross-entropy, and whether it has one. `doubt` smooths the labels."""
    logits = logits.astype(float)
    if labels.ndim > 1:
        wanted = labels[:, : logits.shape[1]] * (1 - doubt) + doubt / 2
        return (np.logaddexp(0, logits) - wanted * logits).sum(1), np.ones(len(labels))
    every, seen = -special.log_softmax(logits, axis=1), labels < logits.shape[1]
    at_label = every[np.arange(len(labels)), labels * seen]
    return ((1 - doubt) * at_label + doubt * every.mean(1)) * seen, seen


def by_example(
    name: str, logits: np.ndarray, answers: np.ndarray, labels: np.ndarray, values: Any = None
) -> np.ndarray:
    if name == "accuracy":
        return are_right(answers, labels).astype(float)
    if name == "mae":
        return abs(values[answers] - values[labels])
    if name == "loss":
        return of_ratio(*losses(logits, labels))
    if labels.ndim > 1:
        return of_groups(lambda rows: f1_scores(answers[rows], labels[rows])[name], len(labels))
    # Texts with the same label and answer have the same effect.
    cells, which = np.unique([labels, answers], axis=1, return_inverse=True)
    right, given, wanted = tallies(answers, labels)
    classes = np.arange(len(right))
    without = [
        _macro_f1(
            right - (classes == label) * (label == answer),
            given + wanted - (classes == label) - (classes == answer),
        )
        for label, answer in cells.T
    ]
    return pseudo_values(_macro_f1(right, given + wanted), np.array(without)[which])


def _macro_f1(right: np.ndarray, involved: np.ndarray) -> float:
    return float((2 * right / involved.clip(1)).sum() / max((involved > 0).sum(), 1))


def wilson(right: int, total: int) -> list[float]:
    """Wilson's 95% interval for a proportion."""
    half = _Z * (right * (total - right) / total + _Z**2 / 4) ** 0.5
    return [(right + _Z**2 / 2 + side * half) / (total + _Z**2) for side in (-1, 1)]
