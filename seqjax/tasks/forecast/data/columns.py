"""What is learned about each column from its training rows, and how it then becomes an input."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.terminal import count
from seqjax.tasks.forecast.config import ForecastConfig, parse_missing
from seqjax.tasks.forecast.data.panel import Grid
from seqjax.tasks.forecast.data.roles import MOST_LEVELS
from seqjax.tasks.forecast.data.scales import Groups, Scale, fences, fit_line, pooled_scale

# Loggers write these for "no reading". A price or a refund can be any of the second kind.
_MARKERS = (-999999, -99999, -9999.9, -9999, -999.99, -999.9, -999)
_DOUBTFUL_MARKERS = (-99.99, -99.9, 999.9, 9999, 9999.9, 99999, 999999)
# A value known in advance marks an event, such as a sale day, if it is this rare.
_RARE = 0.025
# A column is sparse if no more than this share of its values lie on either side of the usual one.
_SPARSE = 0.1


@dataclasses.dataclass(frozen=True)
class Category:
    name: str
    # From the commonest, and how many of them are not rare.
    levels: list[str]
    common: int = MOST_LEVELS

    @classmethod
    def fit(cls, name: str, grid: Grid, training: np.ndarray) -> Category:
        codes, texts = grid.labels(name)
        counts = np.bincount(codes[training & (codes >= 0)], minlength=len(texts))
        ranked = sorted(zip(-counts, texts, strict=True))
        levels = [text for negative, text in ranked[:MOST_LEVELS] if negative]
        return cls(name, levels, int((counts > _RARE * training.sum()).sum()))

    def level(self, grid: Grid) -> np.ndarray:
        """-1 for an empty cell, or a text that training did not see."""
        codes, texts = grid.labels(self.name)
        return np.append(pd.Index(self.levels).get_indexer(texts), -1)[codes]

    def is_rare(self, grid: Grid) -> np.ndarray:
        return self.level(grid) >= self.common

    def encode(self, grid: Grid, events: np.ndarray, notes: list[str]) -> tuple[np.ndarray, ...]:
        """One-hot, and which steps have a row."""
        present = grid.rows >= 0
        return self.level(grid)[grid.latest(present), None] == np.arange(len(self.levels)), present


@dataclasses.dataclass(frozen=True)
class Number:
    name: str
    markers: list[float]
    # With --log, the model sees log(value + shift), and values below `least` count as that.
    shift: float | None
    least: float
    # Whether it is a tick, such as a holiday: 1 on some rows and empty on the rest.
    is_tick: bool
    scale: Scale
    # Of a column known in advance: the range of all but its rare values.
    usual: Sequence[float] = ()
    # Whether it is fixed for a series, such as a shop's area, or nearly always the same, such as
    # rain. Either kind is scaled over all series, and held within its training range.
    is_static: bool = False
    is_sparse: bool = False

    def zero(self) -> np.ndarray:
        """Where each series' zero lies after scaling. A logarithm has none."""
        return -self.scale.centre / self.scale.spread * (self.shift is None)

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

    def is_rare(self, grid: Grid) -> np.ndarray:
        values, (low, high) = self.measured(grid), self.usual or (-np.inf, np.inf)
        return (values < low) | (values > high)

    def bounded(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Held within the fences. Those move along with a lasting change, from its third row."""
        low, high = self.scale.low[grid.series], self.scale.high[grid.series]
        if not ((values < low) | (values > high)).any():
            return values
        if self.is_static or self.is_sparse:
            return values.clip(low, high)
        before = np.roll(grid.latest(~np.isnan(values)), 1)
        before[grid.starts] = grid.starts
        recent = np.where(before < np.arange(len(values)), values[before], np.nan)
        least, most = np.minimum(recent, recent[before]), np.maximum(recent, recent[before])
        reach = (high - low) / 2
        return values.clip(np.fmin(low, most - reach), np.fmax(high, least + reach))

    def encode(self, grid: Grid, events: np.ndarray, notes: list[str]) -> tuple[np.ndarray, ...]:
        """The scaled values with gaps filled from the past, and which were really there."""
        measured = self.measured(grid, notes)
        values = np.where(events, measured, self.bounded(measured, grid))
        if len(outliers := measured[abs(values - measured) > 0]):
            some = f"{count(len(outliers), 'outlier')} in {self.name} (such as {outliers[0]:g})"
            notes.append(f"{some} bounded for the model")
        for marker in {*_MARKERS, *_DOUBTFUL_MARKERS} & {np.nanmin(measured), np.nanmax(measured)}:
            notes.append(
                f"{marker:g} in {self.name} is a value, unless you give --missing={marker:g}"
            )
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


def input_names(columns: Sequence[Column]) -> list[str]:
    """A category has an input for each level."""
    return [
        name
        for c in columns
        for name in ([f"{c.name}={x}" for x in c.levels] if isinstance(c, Category) else [c.name])
    ]


def events_in(columns: Sequence[Column], grid: Grid, config: ForecastConfig) -> np.ndarray:
    """Steps with a rare value in a column known in advance. That may explain any leap."""
    marks = [column.is_rare(grid) for column in columns if column.name in config.future]
    return np.any([np.zeros(len(grid.rows), bool), *marks], axis=0)


def fit_column(
    name: str, grid: Grid, training: np.ndarray, events: np.ndarray, config: ForecastConfig
) -> Column:
    if not grid.table.is_numeric(name):
        return Category.fit(name, grid, training)
    values = grid.numbers(name)[training]
    values = values[~np.isnan(values)]
    markers = _markers(values) if config.missing is None else parse_missing(config.missing)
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
    no_scale = Scale(*[np.empty(0)] * len(Scale._fields))
    column = Number(name, markers, shift, float(values.min()) / 10, bool(is_tick), no_scale)
    if name not in config.target:
        column = _with_kind(column, grid, training)
    if name in config.future:
        usual = np.nanquantile(column.measured(grid)[training], [_RARE, 1 - _RARE])
        column = dataclasses.replace(column, usual=usual.tolist())
    return dataclasses.replace(column, scale=fit_scale(column, grid, training, events, config))


def _with_kind(column: Number, grid: Grid, training: np.ndarray) -> Number:
    values = column.measured(grid)[training]
    least, most = Groups(grid.series[training], len(grid.names)).extremes(values)
    is_static = len(grid.names) > 1 and np.mean(least < most) < 0.1 < np.mean(
        least != np.nanmedian(least)
    )
    low, high = np.nanquantile(values, [_SPARSE, 1 - _SPARSE])
    return dataclasses.replace(column, is_static=bool(is_static), is_sparse=bool(low == high))


def fit_scale(
    column: Number, grid: Grid, training: np.ndarray, events: np.ndarray, config: ForecastConfig
) -> Scale:
    values = column.measured(grid)
    steps = np.flatnonzero(training & ~np.isnan(values))
    values, series = values[steps], Groups(grid.series[steps], len(grid.names))
    if column.is_static or column.is_sparse:
        return pooled_scale(values, series.size)
    extremes, (low, high) = series.extremes(values), fences(values, series)
    if column.name in config.future:  # A planned value is meant, however unusual.
        low[:], high[:] = -np.inf, np.inf
    kept = (values >= low[series.of]) & (values <= high[series.of]) | events[steps]
    steps, values, series = steps[kept], values[kept], series._replace(of=series.of[kept])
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
    return Scale(*extremes, low, high, deviation, centre, slope, middle, season, spread, unit)


def _markers(values: np.ndarray) -> list[float]:
    """Those that are too far below the column's other values to be one of them."""
    real = values[~np.isin(values, _MARKERS)]
    low, high = np.quantile(real, [0.001, 0.999]) if len(real) else (0, 0)
    floor = min(low - (0.5 if low >= 0 else 3) * (high - low), 0)
    return [marker for marker in _MARKERS if marker < floor]
