"""Means over seeds, with 95% intervals from Student's t."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    # Half the interval's width. NaN when one seed cannot give it.
    margin: float

    @property
    def excludes_zero(self) -> bool:
        return abs(self.mean) > self.margin


def estimate(values: Sequence[float]) -> Estimate:
    return _interval(float(np.mean(values)), [values])


def difference(values: Sequence[float], others: Sequence[float]) -> Estimate:
    """Welch's interval. A seed gives unlike arms unlike weights, so runs are not paired."""
    return _interval(float(np.mean(values) - np.mean(others)), [values, others])


def _interval(mean: float, samples: list[Sequence[float]]) -> Estimate:
    sizes = np.array([len(sample) for sample in samples])
    if sizes.min() < 2:
        return Estimate(mean, math.nan)
    variances = np.array([np.var(sample, ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return Estimate(mean, 0.0)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return Estimate(mean, float(stdtrit(freedom, 0.975) * math.sqrt(variances.sum())))
