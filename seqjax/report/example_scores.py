"""A run's scores by example, which a comparison pairs across arms.

A score such as BLEU is no mean over examples. So an example's score is its jackknife pseudo-value:
how far the whole score moves when that example is left out, times the number of the others. Their
spread then gives the standard error of any score. For a plain mean, they are the values themselves.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float

from seqjax.base.files import explaining_damage, replacing

FILE = "example_scores.npz"
# Where a baseline has its name, the run's own model has this.
OWN = "model"
# By held-out part, model and score.
ExampleScores = Mapping[tuple[str, str, str], np.ndarray]
_MOST_GROUPS = 40


def pseudo_values(score: float, without_each: np.ndarray) -> Float[np.ndarray, " example"]:
    """Shifted so that their mean is the score. An example that it cannot do without has no say."""
    without_each = np.where(np.isfinite(without_each), without_each, score)
    return score + (len(without_each) - 1) * (without_each.mean() - without_each)


def of_ratio(terms: np.ndarray, weights: np.ndarray, power: float = 1) -> np.ndarray:
    """For a sum of terms over a sum of weights, to some power."""
    total, weight = terms.sum(dtype=float), weights.sum(dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        others = ((total - terms) / (weight - weights)) ** power
        return pseudo_values((total / weight) ** power, others)


def of_groups(score: Callable[[np.ndarray], float], examples: int) -> np.ndarray:
    """For any score of some rows. Neighbours are left out together, to spare calls."""
    rows = np.arange(examples)
    groups = np.array_split(rows, min(examples, _MOST_GROUPS)) if examples > 1 else []
    others = [score(np.delete(rows, group)) for group in groups]
    if not np.isfinite(others).any():
        return np.array([score(rows)], float)
    return pseudo_values(score(rows), np.array(others))


def save(run: Path, scores: ExampleScores) -> None:
    arrays: dict = {"/".join(key): values for key, values in scores.items()}
    with replacing(run / FILE) as scratch:
        np.savez_compressed(scratch, **arrays)


def load(run: Path, part: str, model: str, score: str) -> np.ndarray | None:
    if not (run / FILE).exists():
        return None
    with explaining_damage(run), np.load(run / FILE) as stored:
        return stored.get(f"{part}/{model}/{score}")
