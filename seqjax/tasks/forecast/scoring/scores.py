"""Scores of forecasts. Every measured target value of every window counts once."""

import collections
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqjax.report.example_scores import of_ratio
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.examples import Examples
from seqjax.tasks.forecast.scoring.intervals import Multiples, quantiles_of

_VALUES_A_BLOCK = 2**21


class Truth(NamedTuple):
    """What forecasts from some origins are set against. All is 0 where nothing was measured."""

    values: np.ndarray
    measured: np.ndarray
    # One over the series' standard deviation, and over its seasonal naive error if it has one.
    per_deviation: np.ndarray
    per_naive: np.ndarray

    @classmethod
    def at(cls, dataset: Dataset, origins: np.ndarray, seasonal: np.ndarray) -> Truth:
        values = dataset.truth[dataset.geometry.target_rows(origins)]
        per_naive = np.nan_to_num(1 / seasonal[dataset.resident.series[origins], None])
        return cls(
            np.nan_to_num(values), ~np.isnan(values), 1 / dataset.deviations(origins), per_naive
        )

    def error(self, point: np.ndarray) -> np.ndarray:
        # A forecast that is NaN makes its score NaN: only a missing truth is passed over.
        return np.where(self.measured, point - self.values, 0)


def _smape(error: np.ndarray, truth: Truth) -> tuple:
    size = abs(truth.values + error) + abs(truth.values)
    return 200 * abs(error) / np.where(size > 0, size, 1), truth.measured


# Each score is a sum of terms over a sum of weights. rmse is the root of that.
TERMS: dict[str, Callable[[np.ndarray, Truth], tuple]] = {
    "mae": lambda error, t: (abs(error), t.measured),
    "rmse": lambda error, t: (error**2, t.measured),
    "smape": _smape,
    "mase": lambda error, t: (abs(error) * t.per_naive, t.measured & (t.per_naive > 0)),
    "wape": lambda error, t: (abs(error), abs(t.values)),
    "bias": lambda error, t: (error, abs(t.values)),
    "scaled_mae": lambda error, t: (abs(error) * t.per_deviation, t.measured),
    "scaled_mse": lambda error, t: ((error * t.per_deviation) ** 2, t.measured),
}


class Scores(NamedTuple):
    whole: dict[str, Any]
    # A row for each series and target that was scored.
    by_series: pd.DataFrame
    # Of the deciding score, over all steps and at the last.
    by_example: dict[str, np.ndarray]


def seasonal_errors(dataset: Dataset, ends: np.ndarray) -> np.ndarray:
    """MASE's denominator, as in the M4 competition: for each series and target, the mean absolute
    change over a season in the first `ends` steps. NaN if that is zero or unknown."""
    season, series = dataset.config.season, dataset.resident.series
    steps = np.arange(len(series)) - dataset.starts[series]
    rows = np.flatnonzero((steps >= season) & (steps < ends[series]))
    means = []
    for values in dataset.truth.T:
        changes = abs(values[rows] - values[rows - season])
        sums, counts = (
            np.bincount(series[rows], w, len(ends)) for w in (np.nan_to_num(changes), changes >= 0)
        )
        means.append(np.where(sums > 0, sums / np.maximum(counts, 1), np.nan))
    return np.stack(means, axis=-1)


def relative_noise(dataset: Dataset, origins: np.ndarray) -> float:
    """By about what share two like models' scores on these windows differ by chance.

    It falls with the horizons that they span. More series help little, since they move together.
    """
    windows = len(origins) / len(np.unique(dataset.resident.series[origins]))
    return 0.05 / np.sqrt(1 + windows / dataset.geometry.reach)


def score(
    forecaster: Forecaster,
    dataset: Dataset,
    origins: np.ndarray,
    seasonal: np.ndarray,
    multiples: Multiples | None = None,
    names: Iterable[str] = TERMS,
    examples: Examples | None = None,
) -> Scores:
    metric, by_window = str(dataset.config.metric), []
    by_step: dict[str, Any] = collections.defaultdict(float)
    by_series: dict[str, np.ndarray] = collections.defaultdict(
        lambda: np.zeros((2, len(dataset.names), len(dataset.targets)))
    )
    for block in np.array_split(
        origins, len(origins) * dataset.geometry.answers // _VALUES_A_BLOCK + 1
    ):
        truth, (point, spread) = Truth.at(dataset, block, seasonal), forecaster(dataset, block)
        error = truth.error(point)
        terms = {name: TERMS[name](error, truth) for name in names if name in TERMS}
        if multiples is not None:
            quantiles = quantiles_of(dataset, block, point, spread, multiples)
            terms |= _of_quantiles(quantiles, dataset.config.quantiles, truth)
        if examples:
            by_window.append(
                [[p.sum((1, 2), float), p[:, -1].sum(1, float)] for p in terms[metric]]
            )
        series, firsts = np.unique(dataset.resident.series[block], return_index=True)
        for name, pair in terms.items():
            sums = [np.add.reduceat(part, firsts, dtype=float) for part in pair]
            by_step[name] += np.sum(sums, axis=1)
            by_series[name][:, series] += np.sum(sums, axis=2)

    def mean(name: str, axis: int | None = None) -> Any:
        return _ratio(name, *(part.sum(axis) for part in by_step[name])).tolist()

    scores = {name: mean(name) for name in by_step}
    for name in [
        name for name in by_step if name in ("mae", dataset.config.metric, _scaled(dataset))
    ]:
        scores |= {f"last_step_{name}": mean(name, 1)[-1], f"{name}_by_step": mean(name, 1)}
    if len(dataset.targets) > 1 and "mae" in by_step:
        scores["mae_by_target"] = dict(zip(dataset.config.target, mean("mae", 0), strict=True))
    table = pd.DataFrame({name: _ratio(name, *sums).ravel() for name, sums in by_series.items()})
    by_example = _by_example(metric, np.concatenate(by_window, -1), examples) if examples else {}
    return Scores(scores | {"windows": len(origins)}, table.dropna(how="all"), by_example)


def _by_example(metric: str, by_window: np.ndarray, examples: Examples) -> dict[str, np.ndarray]:
    found = {}
    for name, *pair in zip((metric, f"last_step_{metric}"), *by_window, strict=True):
        terms, weights = (np.bincount(examples.of_window, part, examples.size) for part in pair)
        found[name] = of_ratio(terms, weights, 0.5 if metric == "rmse" else 1)
    return found


def _scaled(dataset: Dataset) -> str:
    return "scaled_mae" if len(dataset.targets) * len(dataset.names) > 1 else "mae"


def _of_quantiles(quantiles: np.ndarray, levels: tuple[float, ...], truth: Truth) -> dict:
    misses = (truth.error(quantile) for quantile in quantiles)
    losses = (np.maximum(-q * miss, (1 - q) * miss) for q, miss in zip(levels, misses, strict=True))
    is_covered = (truth.values <= quantiles[-1]) & (
        (truth.values >= quantiles[0]) | (len(levels) == 1)
    )
    return {
        "pinball": (sum(losses) / len(levels), truth.measured),
        "coverage": (is_covered & truth.measured, truth.measured),
    }


def _ratio(name: str, total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    ratio = total / np.where(weight > 0, weight, np.nan)
    return np.sqrt(ratio) if name == "rmse" else ratio
