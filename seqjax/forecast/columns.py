"""What is learned about each column from its training rows, and how it then becomes an input."""

import dataclasses

import numpy as np
import pandas as pd

from seqjax.errors import UserError
from seqjax.forecast.config import ForecastConfig
from seqjax.forecast.panel import Grid
from seqjax.forecast.roles import MOST_LEVELS
from seqjax.forecast.scales import Groups, Scale, fences, fit_line
from seqjax.terminal import count

# Loggers write these for "no reading". They count as such only far from a column's own values.
_MARKERS: tuple[float, ...] = (-999999, -99999, -9999.9, -9999, -999.9, -999, -99.99, -99.9, -99)
_MARKERS += (999.9, 9999, 9999.9, 99999, 999999)
# A share of the distance between the fences. From a usual value, a fence is further than this.
_LEAP = 0.4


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
    # Whether it is a tick, such as a holiday: 1 on some rows and empty on the rest.
    is_tick: bool
    scale: Scale

    def measured(self, grid: Grid, notes: list[str] | None = None) -> np.ndarray:
        values = grid.numbers(self.name, notes)
        if self.is_tick:
            return np.where(grid.rows >= 0, np.nan_to_num(values), np.nan)
        marked = np.isin(values, self.markers)
        if marked.any() and notes is not None:
            notes.append(
                f"{values[marked][0]:g} in {self.name} read as missing ({marked.sum():,}x)"
            )
        return np.where(marked, np.nan, values)

    def is_wild(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Marks values far out that leap from one that is not. A lasting jump is believed from its
        second row, so this needs nothing from the future."""
        low, high = self.scale.low[grid.series], self.scale.high[grid.series]
        outside = (values < low) | (values > high)
        if not outside.any():
            return outside
        before = np.roll(grid.latest(~np.isnan(values)), 1)
        believed = outside[before] | (abs(values - values[before]) < _LEAP * (high - low))
        believed[grid.starts] = False
        return outside & ~believed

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
    is_tick = name not in config.target and (values == 1).all() and len(values) < training.sum()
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
    column = Number(
        name, markers, shift, float(values.min()) / 10, never_negative, bool(is_tick), no_scale
    )
    return dataclasses.replace(column, scale=fit_scale(column, grid, training, config))


def fit_scale(column: Number, grid: Grid, training: np.ndarray, config: ForecastConfig) -> Scale:
    values = column.measured(grid)
    steps = np.flatnonzero(training & ~np.isnan(values))
    values, series = values[steps], Groups(grid.series[steps], len(grid.names))
    low, high = fences(values, series)
    if column.name in config.future:  # A planned value is meant, however unusual.
        low[:], high[:] = -np.inf, np.inf
    tame = (values >= low[series.of]) & (values <= high[series.of])
    steps, values, series = steps[tame], values[tame], series._replace(of=series.of[tame])
    level = series.centre(values)
    deviation = series.spread(values - level[series.of], level)

    rest = column.compress(values)
    centre = series.centre(rest)
    rest -= centre[series.of]
    slope, middle, season = np.zeros(series.size), np.zeros(series.size), np.zeros((series.size, 1))
    if config.detrend and column.name in config.target:
        slope, middle = fit_line(rest, grid.position(steps), series)
        rest -= slope[series.of] * (grid.position(steps) - middle[series.of])
    if config.deseasonalize and config.season and column.name in config.target:
        phases = series.of * config.season + grid.position(steps) % config.season
        season = Groups(phases, series.size * config.season).mean(rest).reshape(series.size, -1)
        rest -= season.ravel()[phases]
    spread = series.spread(rest, centre)

    same = np.diff(series.of) == 0
    change = np.sqrt(series._replace(of=series.of[1:][same]).mean(np.diff(rest)[same] ** 2))
    unit = np.where(change > 1e-6 * spread, change / spread, 1)
    return Scale(low, high, deviation, centre, slope, middle, season, spread, unit)


def _markers(values: np.ndarray) -> list[float]:
    sample = values[:: max(len(values) // 100_000, 1)]
    real = sample[~np.isin(sample, _MARKERS)]
    if not len(real):
        return []
    low, high = np.quantile(real, [0.001, 0.999])
    # Beside values that are never negative, a negative marker need not be far.
    floor = 0 if low >= 0 else low - (high - low) / 2
    return [marker for marker in _MARKERS if marker < floor or marker > max(2 * high - low, 0)]
