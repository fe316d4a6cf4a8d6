"""Scores of forecasts. Every measured target value of every window counts once."""

import collections
from typing import Any

import numpy as np

from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.intervals import Multiples, quantiles_of


def deciding_score(dataset: Dataset) -> str:
    """MAE where all values share a unit; otherwise the largest series would decide alone."""
    return "mae" if len(dataset.targets) == len(dataset.names) == 1 else "scaled_mae"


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


def score(
    forecaster: Forecaster,
    dataset: Dataset,
    origins: np.ndarray,
    seasonal: np.ndarray,
    multiples: Multiples | None = None,
) -> dict[str, Any]:
    sums: dict[str, Any] = collections.defaultdict(float)
    for block in dataset.blocks(origins):
        point, spread = forecaster(dataset, block)
        truth = dataset.truth[dataset.geometry.target_rows(block)]
        measured = ~np.isnan(truth)
        # A forecast that is NaN makes its score NaN: only a missing truth is passed over.
        error = np.where(measured, abs(point - truth), 0)
        scaled, naive = (
            error / dataset.deviations(block),
            seasonal[dataset.resident.series[block], None],
        )
        size = abs(point) + abs(truth)
        terms = {
            "count": measured,
            "mae": error,
            "mse": error**2,
            "smape": 200 * error / np.where(size > 0, size, 1),
            "mase": error * np.nan_to_num(1 / naive),
            "mase_count": measured & ~np.isnan(naive),
            "scaled_mae": scaled,
            "scaled_mse": scaled**2,
        }
        if multiples is not None:
            low, high = quantiles_of(dataset, point, spread, multiples[[0, -1]])
            terms["coverage"] = (truth <= high) & ((truth >= low) | (len(multiples) == 1))
        for name, term in terms.items():
            sums[name] += term.sum(axis=0)
    return _means(sums, dataset) | {"windows": len(origins)}


def _means(sums: dict[str, np.ndarray], dataset: Dataset) -> dict[str, Any]:
    def mean(name: str, axis: int | None = None, over: str = "count") -> Any:
        with np.errstate(invalid="ignore"):
            return (sums[name].sum(axis) / sums[over].sum(axis)).tolist()

    scores = {
        "mae": mean("mae"),
        "rmse": mean("mse") ** 0.5,
        "smape": mean("smape"),
        "mase": mean("mase", over="mase_count"),
        "scaled_mae": mean("scaled_mae"),
        "scaled_mse": mean("scaled_mse"),
    }
    if "coverage" in sums:
        scores["coverage"] = mean("coverage")
    for name in dict.fromkeys(["mae", deciding_score(dataset)]):
        scores[f"last_step_{name}"] = mean(name, 1)[-1]
        scores[f"{name}_by_step"] = mean(name, 1)
    if len(dataset.targets) > 1:
        scores["mae_by_target"] = dict(zip(dataset.config.target, mean("mae", 0), strict=True))
    return scores
