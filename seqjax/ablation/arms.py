"""An arm's runs, and their scores by seed and example, with its folds pooled."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqjax.ablation.statistics import Scores
from seqjax.data.config import FoldsConfig
from seqjax.report import example_scores
from seqjax.report.example_scores import OWN
from seqjax.runs.run import Run

# In the folder of a run whose loss diverged.
DIVERGED = "diverged.txt"


@dataclasses.dataclass(frozen=True)
class ArmRuns:
    name: str
    labels: dict[str, str]
    # For each seed that finished, its run of each fold.
    seeds: list[list[Run]]
    # The seeds whose loss diverged.
    diverged: list[int]
    # The values that tuning chose.
    tuned: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, name: str, labels: dict[str, str], ended: Sequence[Run]) -> ArmRuns:
        """A seed that lacks a fold is left out."""
        by_seed = collections.defaultdict[int, list[Run]](list)
        folds = len(set(map(fold_of, ended)))
        for run in sorted(ended, key=lambda run: (run.config.seed, fold_of(run))):
            by_seed[run.config.seed] += [run] * run.finished
        diverged = sorted({run.config.seed for run in ended if not run.finished})
        return cls(
            name, labels, [runs for runs in by_seed.values() if len(runs) == folds], diverged
        )

    @property
    def runs(self) -> list[Run]:
        return [run for folds in self.seeds for run in folds]

    @property
    def seconds(self) -> float:
        """The median, since one seed also pays for compiling."""
        return float(np.median([run.metrics["seconds"] for run in self.runs]))

    def scores(self, part: str, name: str, model: str = OWN) -> np.ndarray:
        """For each seed, the mean over its folds. `model` may name a baseline."""
        found = [[_score(run, part, name, model) for run in folds] for folds in self.seeds]
        return np.array(found, float).mean(axis=1)

    def by_example(self, part: str, name: str, model: str = OWN) -> Scores | None:
        """Each row's mean is that seed's score. None if the runs kept no such scores."""
        rows, is_shared = [], part in self.runs[0].metrics.get("shared_by_folds", ())
        for folds in self.seeds:
            stored = [example_scores.load(run.path, part, model, name) for run in folds]
            found = [
                values - values.mean() + _score(run, part, name, model)
                for run, values in zip(folds, stored, strict=True)
                if values is not None
            ]
            if len(found) < len(folds):
                return None
            rows.append(_pooled(found, is_shared))
        return np.array(rows)


def fold_of(run: Run) -> int:
    """0 without folds."""
    return isinstance(run.config, FoldsConfig) and run.config.fold or 0


def _score(run: Run, part: str, name: str, model: str) -> Any:
    baselines = run.metrics["baselines" if part == "test" else "valid_baselines"]
    value = (run.metrics[part] if model == OWN else baselines[model]).get(name)
    return math.nan if value is None else value


def _pooled(folds: list[np.ndarray], is_shared: bool) -> np.ndarray:
    """Every fold counts alike. An example that all folds share counts once, not once in each."""
    if is_shared:
        return np.mean([_regrouped(fold, min(map(len, folds))) for fold in folds], axis=0)
    mean, size = np.mean([fold.mean() for fold in folds]), np.mean(list(map(len, folds)))
    return np.concatenate([mean + (fold - mean) * size / len(fold) for fold in folds])


def _regrouped(values: np.ndarray, count: int) -> np.ndarray:
    """Means of so many equal stretches. Folds may cut one text into more or fewer blocks."""
    edges = np.linspace(0, len(values), count + 1)
    sums = np.cumulative_sum(values, include_initial=True)
    return np.diff(np.interp(edges, np.arange(len(sums)), sums)) * count / len(values)
