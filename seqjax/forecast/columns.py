"""What is learned about each column from its training rows, and how it then becomes an input."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqjax.errors import UserError
from seqjax.forecast.config import ForecastConfig
from seqjax.forecast.panel import Grid
from seqjax.forecast.roles import MOST_LEVELS
from seqjax.terminal import count

# Loggers write these for "no reading". They count as such only far from a column's own values.
_MARKERS: tuple[float, ...] = (-999999, -99999, -9999.9, -9999, -999.9, -999, -99.99, -99.9, -99)
_MARKERS += (999.9, 9999, 9999.9, 99999, 999999)
# A value is wild this many ranges beyond the middle 99.8% of its series.
_FENCE = 3


class Scale(NamedTuple):
    """A numeric column's statistics, with a row for each series."""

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


@dataclasses.dataclass(frozen=True)
class Category:
    name: str
    levels: list[str]

    @classmethod
    def fit(cls, name: str, grid: Grid, training: np.ndarray) -> "Category":
        codes, texts = grid.labels(name)
        counts = np.bincount(codes[training & (codes >= 0)], minlength=len(texts))
        ranked = sorted(zip(-counts, texts, strict=True))
        return cls(name, [text for negative, text in ranked[:MOST_LEVELS] if negative])

    def encode(self, grid: Grid, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """One-hot. An empty cell, or a text that training did not see, is all zeros."""
        codes, texts = grid.labels(self.name)
        level = np.append(pd.Index(self.levels).get_indexer(texts), -1)[codes]
        present = grid.rows >= 0
        return level[grid.latest(present), None] == np.arange(len(self.levels)), present


@dataclasses.dataclass(frozen=True)
class Number:
    name: str
    markers: list[float]
    # With --log, the model sees log(value + shift), and values below `least` count as that.
    shift: float | None
    least: float
    # Whether the column rests on zero, as sales and rain do, so that no forecast goes below.
    never_negative: bool
    scale: Scale

    def measured(self, grid: Grid, notes: list[str] | None = None) -> np.ndarray:
        values = grid.numbers(self.name, notes)
        marked = np.isin(values, self.markers)
        if marked.any() and notes is not None:
            notes.append(
                f"{values[marked][0]:g} in {self.name} read as missing ({marked.sum():,}x)"
            )
        return np.where(marked, np.nan, values)

    def is_wild(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Marks values far out that follow one that is not. A lasting jump is believed from its
        second row, so this needs nothing from the future."""
        outside = (values < self.scale.low[grid.series]) | (values > self.scale.high[grid.series])
        after_one = np.roll(outside[grid.latest(~np.isnan(values))], 1)
        after_one[grid.starts] = False
        return outside & ~after_one

    def encode(self, grid: Grid, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The scaled values with gaps filled from the past, and which were really there."""
        values = self.measured(grid, notes)
        if wild := np.flatnonzero(self.is_wild(values, grid)).tolist():
            notes.append(f"{count(len(wild), 'wild value')} in {self.name} not used as input")
            values[wild] = np.nan
        values = self.compress(values)
        values -= self.offset(grid)
        values /= self.scale.spread[grid.series]
        present = ~np.isnan(values)
        # Before its first value, a column stands at its training mean.
        return np.nan_to_num(values.astype(np.float32)[grid.latest(present), None]), present

    def offset(self, grid: Grid) -> np.ndarray:
        scale, series = self.scale, grid.series
        if not scale.slope.any() and scale.season.shape[1] == 1:
            return scale.centre[series]
        position = grid.position(np.arange(len(series)))
        trend = scale.slope[series] * (position - scale.middle[series])
        return scale.centre[series] + trend + scale.season[series, position % scale.season.shape[1]]

    def compress(self, values: np.ndarray) -> np.ndarray:
        return values if self.shift is None else np.log(np.maximum(values, self.least) + self.shift)

    def expand(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return values if self.shift is None else np.exp(values) - self.shift


Column = Category | Number


def fit_column(name: str, grid: Grid, training: np.ndarray, config: ForecastConfig) -> Column:
    if not grid.table.is_numeric(name):
        return Category.fit(name, grid, training)
    values = grid.numbers(name)[training]
    values = values[~np.isnan(values)]
    markers = _markers(values)
    values = values[~np.isin(values, markers)]
    if not len(values):
        raise UserError(f"{grid.table.name}: {name} has no values in the training rows.")
    logged = config.log and name in config.target
    if logged and values.min() < 0:
        raise UserError(
            f"--log needs values of 0 or more, but {name} goes down to {values.min():g}."
        )
    shift = float(values.min() == 0) if logged else None
    never_negative = bool(values.min() >= 0 and (logged or np.mean(values == 0) > 0.01))
    no_scale = Scale(*[np.empty(0)] * len(Scale._fields))
    column = Number(name, markers, shift, float(values.min()) / 10, never_negative, no_scale)
    return dataclasses.replace(column, scale=fit_scale(column, grid, training, config))


def fit_scale(column: Number, grid: Grid, training: np.ndarray, config: ForecastConfig) -> Scale:
    values = column.measured(grid)
    steps = np.flatnonzero(training & ~np.isnan(values))
    low, high = _fences(values[steps], grid.series[steps], len(grid.names))
    steps = steps[
        (values[steps] >= low[grid.series[steps]]) & (values[steps] <= high[grid.series[steps]])
    ]
    values, series = values[steps], grid.series[steps]

    def mean(
        numbers: np.ndarray, groups: np.ndarray = series, size: int = len(grid.names)
    ) -> np.ndarray:
        return np.bincount(groups, numbers, size) / np.maximum(
            np.bincount(groups, minlength=size), 1
        )

    def deviation(numbers: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Never zero: a series that stood still is measured against its level, or against 1."""
        found = np.sqrt(mean(numbers**2))
        return np.where(found > 1e-9 * abs(level), found, np.where(level != 0, abs(level), 1))

    compressed = column.compress(values)
    centre = mean(compressed)
    rest = compressed - centre[series]
    slope, middle, season = np.zeros_like(centre), np.zeros_like(centre), np.zeros((len(centre), 1))
    if config.detrend and column.name in config.target:
        middle = mean(grid.position(steps).astype(float))
        time = grid.position(steps) - middle[series]
        slope = mean(time * rest) / np.maximum(mean(time**2), 1e-9)
        rest = rest - slope[series] * time
    if config.deseasonalize and config.season and column.name in config.target:
        phases = series * config.season + grid.position(steps) % config.season
        season = mean(rest, phases, len(centre) * config.season).reshape(-1, config.season)
        rest = rest - season.ravel()[phases]
    spread = deviation(rest, centre)
    same = np.diff(series) == 0
    unit = np.sqrt(mean(np.diff(rest)[same] ** 2, series[1:][same])) / spread
    level = mean(values)
    plain = deviation(values - level[series], level)
    return Scale(
        low, high, plain, centre, slope, middle, season, spread, np.where(unit > 1e-6, unit, 1)
    )


def _fences(values: np.ndarray, series: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    stride = max(len(values) // (100_000 * size), 1)
    groups = pd.Series(values[::stride]).groupby(series[::stride])
    # Rounding inwards leaves out at least the one highest and the one lowest value.
    low = groups.quantile(0.001, interpolation="higher").reindex(range(size)).to_numpy()
    high = groups.quantile(0.999, interpolation="lower").reindex(range(size)).to_numpy()
    enough = np.bincount(series, minlength=size) >= 20
    margin = np.where(enough & (high > low), _FENCE * (high - low), np.inf)
    return np.nan_to_num(low) - margin, np.nan_to_num(high) + margin


def _markers(values: np.ndarray) -> list[float]:
    sample = values[:: max(len(values) // 100_000, 1)]
    real = sample[~np.isin(sample, _MARKERS)]
    if not len(real):
        return []
    low, high = np.quantile(real, [0.001, 0.999])
    margin = _FENCE * (high - low)
    return [
        m for m in _MARKERS if m < min(low - margin, 0) or m < 0 <= low or m > max(high + margin, 0)
    ]
