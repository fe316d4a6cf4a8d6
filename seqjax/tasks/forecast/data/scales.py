"""The statistics by which a numeric column is scaled, for each series."""

from typing import NamedTuple

import numpy as np

_FEW = 8


class Scale(NamedTuple):
    """Each array has a row for each series."""

    # Of the training values.
    minimum: np.ndarray
    maximum: np.ndarray
    # The fences. Values outside them are outliers.
    low: np.ndarray
    high: np.ndarray
    # Of the values as they are, for the scaled scores.
    deviation: np.ndarray
    # What is subtracted: centre + slope * (position - middle) + season[position].
    centre: np.ndarray
    slope: np.ndarray
    middle: np.ndarray
    season: np.ndarray
    spread: np.ndarray
    # The usual step-to-step change, after scaling.
    unit: np.ndarray


class Groups(NamedTuple):
    """For each value, the number of its group; and how many groups there are."""

    of: np.ndarray
    size: int

    def counts(self) -> np.ndarray:
        return np.bincount(self.of, minlength=self.size)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of, values, self.size) / np.maximum(self.counts(), 1)

    def extremes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each group, or NaN."""
        least, greatest = np.full((2, self.size), np.nan)
        np.fmin.at(least, self.of, values)
        np.fmax.at(greatest, self.of, values)
        return least, greatest

    def sorted(self, values: np.ndarray) -> np.ndarray:
        """By group, and then by value. Two plain sorts take a third of the time of `lexsort`."""
        order = np.argsort(values)
        keys = np.sort(self.of[order].astype(np.int64) * len(values) + np.arange(len(values)))
        return values[order[keys % max(len(values), 1)]]

    def centre(self, values: np.ndarray) -> np.ndarray:
        """The mean. A series without values borrows the usual one."""
        means = self.mean(values)
        return np.where(self.counts() > 0, means, _usual(means[self.counts() > 0], 0))

    def spread(self, centred: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The standard deviation. A series that stood still takes its level, or the usual one."""
        found = np.sqrt(self.mean(centred**2))
        moved = found > 1e-9 * abs(centre)
        # A few values may be alike by chance, so they vary at least as others of their size do.
        is_sure = moved & (self.counts() >= _FEW) & (centre != 0)
        usual = _usual(found[is_sure] / abs(centre[is_sure]), 0) * abs(centre)
        found = np.where(self.counts() < _FEW, np.maximum(found, usual), found)
        return np.where(moved, found, np.where(centre != 0, abs(centre), _usual(found[moved], 1)))


def pooled_scale(values: np.ndarray, series: int) -> Scale:
    """The same for all series. However rare its extremes are, they lie within 4 of the centre."""
    least, most = values.min(), values.max()
    spread = max(values.std(), (most - least) / 4) or 1
    numbers = least, most, least, most, spread, values.mean(), 0, 0, [0], spread, 1
    return Scale(*(np.repeat([number], series, axis=0).astype(float) for number in numbers))


def fences(values: np.ndarray, series: Groups) -> tuple[np.ndarray, np.ndarray]:
    """An outlier is 3 ranges beyond its series less the outermost 0.1% at each end, or 20 ranges
    beyond it less the outermost five. The second catches a few absurd values in a short series."""
    stride = max(len(values) // (100_000 * series.size), 1)
    values, series = values[::stride], Groups(series.of[::stride], series.size)
    ordered, counts = np.append(series.sorted(values), 0), series.counts()
    ends = np.cumsum(counts)
    low, high = np.full(series.size, -np.inf), np.full(series.size, np.inf)
    for outermost, ranges in ((counts // 1000 + 1, 3), (np.minimum(counts // 20, 5), 20)):
        least = ordered.take(ends - counts + outermost, mode="clip")
        most = ordered.take(ends - 1 - outermost, mode="clip")
        margin = np.where((counts >= 20) & (most > least), ranges * (most - least), np.inf)
        low, high = np.maximum(low, least - margin), np.minimum(high, most + margin)
    return low, high


def fit_line(
    values: np.ndarray, positions: np.ndarray, series: Groups
) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares slope of centred values, and the position at which the line is zero."""
    middle = series.mean(positions.astype(float))
    time = positions - middle[series.of]
    return series.mean(time * values) / np.maximum(series.mean(time**2), 1e-9), middle


def _usual(values: np.ndarray, otherwise: float) -> float:
    return float(np.median(values)) if len(values) else otherwise
