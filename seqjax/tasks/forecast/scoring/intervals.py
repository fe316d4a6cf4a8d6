"""Quantiles as multiples of a forecast's spread, calibrated on validation windows.

This is split conformal prediction with a normalised score. The multiples rise with the level and
the spread is positive, so quantiles cannot cross.
"""

import numpy as np
from jaxtyping import Float

from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.windows import thinned
from seqjax.tasks.forecast.scoring.baselines import Forecaster

Multiples = Float[np.ndarray, "quantile step target"]


def calibrate(forecaster: Forecaster, dataset: Dataset, origins: np.ndarray) -> Multiples:
    origins = thinned(origins, min(16_384, 2**23 // dataset.geometry.answers + 1))
    point, spread = forecaster(dataset, origins)
    truth = dataset.truth[dataset.geometry.target_rows(origins)]
    errors = np.ma.masked_invalid((truth - point) / spread)
    # Each step has its own width, but all share one shape: a small file has few windows a step.
    widths = np.ma.filled(abs(errors).mean(axis=0), abs(errors).mean()).clip(1e-12)
    pooled = [target.compressed() for target in (errors / widths).transpose(2, 0, 1)]
    shapes = [np.quantile(p if len(p) else [0.0], dataset.config.quantiles) for p in pooled]
    return np.stack(shapes, axis=-1)[:, None] * widths


def quantiles_of(
    dataset: Dataset,
    origins: np.ndarray,
    point: np.ndarray,
    spread: np.ndarray,
    multiples: Multiples,
) -> Float[np.ndarray, "quantile window step target"]:
    return dataset.bounded(point + spread * multiples[:, None], origins)


def calibrate_refit(
    before: tuple[Forecaster, Dataset], after: tuple[Forecaster, Dataset], held_out: np.ndarray
) -> Multiples:
    """The mean of two estimates, each with its own fault.

    One is what the model before the refit needed on its held-out windows, but those are of one
    period. The other is the refit's own errors over many, but it has learned from them.
    """
    origins, whole = thinned(held_out, 1024), after[1]
    old, new = (np.log(f(dataset, origins)[1]).mean(axis=0) for f, dataset in (before, after))
    learned = np.union1d(whole.scored_origins(whole.lengths // 3, whole.lengths), held_out)
    return (calibrate(*before, held_out) * np.exp(old - new) + calibrate(*after, learned)) / 2
