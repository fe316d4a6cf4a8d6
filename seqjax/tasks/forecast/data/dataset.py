"""The arrays that models read, and the way back from them to the data's units."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from seqjax.data.memory import release_memory
from seqjax.data.times.clock import Clock
from seqjax.data.times.reading import Times
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.calendar import HOLIDAY_INPUTS, calendar_features, holiday_features
from seqjax.tasks.forecast.data.columns import Category, Column, Number, events_in
from seqjax.tasks.forecast.data.panel import Grid
from seqjax.tasks.forecast.data.windows import Geometry, Resident, Window, origins_between
from seqjax.training.devices import aligned_empty


@dataclasses.dataclass(frozen=True)
class Dataset:
    config: ForecastConfig
    geometry: Geometry
    resident: Resident
    targets: list[Number]
    names: list[tuple[str, ...]]
    starts: Int[np.ndarray, " series"]
    lengths: Int[np.ndarray, " series"]
    clock: Clock
    times: Times
    # In the data's units: what was measured (NaN elsewhere), and that with its gaps filled.
    truth: Float[np.ndarray, "row target"]
    filled: Float[np.ndarray, "row target"]
    offsets: Float[np.ndarray, "row target"]
    # Whether every column known in advance has a value in the row.
    foreseen: np.ndarray
    # Whether the file has the row.
    recorded: np.ndarray
    # Whether a target has been zero in training and ever since, as for an item that never sold.
    idle: Bool[np.ndarray, "row target"]
    # Whether it has not been negative, in training or since.
    never_negative: Bool[np.ndarray, "row target"]

    def rows(self, origins: np.ndarray, steps: np.ndarray) -> Int[np.ndarray, "window step"]:
        """The rows some steps from each origin. A series that is too short repeats its first."""
        first = self.starts[self.resident.series[origins], None]
        return np.maximum(origins[:, None] + steps * self.geometry.rate, first)

    def windows(self, origins: np.ndarray) -> Window:
        return self.geometry.cut(self.resident, origins)

    def excess(self, origins: np.ndarray) -> Float[np.ndarray, "window 1 target"]:
        """How far each window's median lies beyond the training range, in scaled units.

        A model would pull such a level back to what it knows, so it sees the window at the edge.
        """
        config, excess = self.config, np.zeros((len(origins), 1, len(self.targets)), np.float32)
        if config.window_scaling or config.log or config.detrend:
            return excess
        series = self.resident.series[origins]
        for at, scale in enumerate(target.scale for target in self.targets):
            low, high, last = scale.minimum[series], scale.maximum[series], self.filled[origins, at]
            out = np.flatnonzero((last < low) | (last > high))
            rows = self.rows(origins[out], np.arange(1 - self.geometry.lookback, 1))
            median = np.median(self.filled[rows, at], axis=1)
            beyond = median - median.clip(low[out], high[out])
            excess[out, 0, at] = beyond / scale.spread[series[out]]
        return excess

    def without_outliers(self, rows: np.ndarray, target: int) -> np.ndarray:
        """What was measured, with its outliers bounded as they are for the network."""
        column, rows = self.targets[target], rows.clip(max=len(self.truth) - 1)
        series, truth = self.resident.series[rows], self.truth[rows, target]
        scaled = self.resident.values[rows, target] * column.scale.spread[series]
        is_outside = (truth < column.scale.low[series]) | (truth > column.scale.high[series])
        return np.where(is_outside, column.expand(self.offsets[rows, target] + scaled), truth)

    def times_at(self, rows: np.ndarray) -> pd.Index:
        return self.clock.shown(self.times, rows, self.config.timezone)

    def blocks(self, origins: np.ndarray) -> list[np.ndarray]:
        """The origins in pieces whose windows are small enough to cut out together."""
        numbers = (self.geometry.lookback + self.geometry.horizon) * self.resident.values.shape[1]
        size = 2 ** int(np.clip(np.log2(2**22 / numbers), 8, 12))
        return [origins[start : start + size] for start in range(0, len(origins), size)]

    def in_blocks(self, work: Callable[[np.ndarray], tuple], origins: np.ndarray) -> tuple:
        return tuple(map(np.concatenate, zip(*map(work, self.blocks(origins)), strict=True)))

    def scored_origins(self, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        measured = ~np.isnan(self.truth).all(axis=1)
        return origins_between(self.geometry, self.starts, first, end, measured)

    def training_origins(self, end: np.ndarray) -> np.ndarray:
        """With padding, a window needs two rows, and its horizon may run past `end`."""
        observed, geometry = (
            self.resident.observed[:, : len(self.targets)].any(axis=1),
            self.geometry,
        )
        first = np.full(len(end), 2 * geometry.rate * geometry.padded)
        end = end + (geometry.reach - geometry.rate) * geometry.padded
        return origins_between(geometry, self.starts, first, end, observed)

    def deviations(self, origins: np.ndarray) -> Float[np.ndarray, "window 1 target"]:
        """The standard deviation of each window's series in its training rows."""
        table = np.stack([target.scale.deviation for target in self.targets], axis=-1)
        return table[self.resident.series[origins], None]

    def restore(
        self,
        scaled: Float[np.ndarray, "window step target"],
        origins: np.ndarray,
        bound: bool = True,
    ) -> Float[np.ndarray, "window step target"]:
        """Forecasts in the data's units."""
        series = self.resident.series[origins, None]
        values = self.offsets[self.geometry.target_rows(origins)]
        for index, target in enumerate(self.targets):
            values[..., index] += scaled[..., index] * target.scale.spread[series]
            values[..., index] = target.expand(values[..., index])
        return self.bounded(values, origins) if bound else values

    def bounded(
        self, values: Float[np.ndarray, "... window step target"], origins: np.ndarray
    ) -> np.ndarray:
        floor = np.where(self.never_negative[origins, None], 0, -np.inf)
        return np.where(self.idle[origins, None], 0, np.maximum(values, floor))


def build_dataset(
    config: ForecastConfig, grid: Grid, columns: list[Column], cycles: list[str], notes: list[str]
) -> Dataset:
    """`columns` are in the order of `Geometry`. One is converted at a time, to spare memory."""
    geometry = geometry_of(config, columns, cycles)
    size = len(grid.rows)
    values = aligned_empty((size, geometry.past + geometry.known), np.float32)
    observed, foreseen = np.empty((size, geometry.past), bool), np.ones(size, bool)
    units = np.ones((len(grid.names), geometry.past), np.float32)
    zeros, sizes = np.zeros_like(units), np.ones_like(units)
    at, events = 0, events_in(columns, grid, config)
    if config.holidays:
        holidays = holiday_features(config.holidays, grid.times, grid.clock)
        values[:, geometry.past : geometry.past + HOLIDAY_INPUTS] = holidays
    for column in columns:
        at += HOLIDAY_INPUTS * bool(config.holidays and at == geometry.past)
        block, present = column.encode(grid, events & (column.name in config.target), notes)
        values[:, at : at + block.shape[1]] = block
        if column.name in config.future:
            foreseen &= present
        elif at < geometry.past:
            observed[:, at : at + block.shape[1]] = present[:, None]
            if isinstance(column, Number):
                units[:, at], zeros[:, at] = column.scale.unit, column.zero()
                sizes[:, at] = column.scale.spread / column.scale.spread.mean()
        at += block.shape[1]
        release_memory()
    for index, wave in enumerate(calendar_features(grid.times, cycles)):
        values[:, index - 2 * len(cycles)] = wave
    targets = [column for column in columns[: geometry.targets] if isinstance(column, Number)]
    truth, filled, offsets = np.empty((3, size, geometry.targets))
    idle, never_negative = np.empty((2, *truth.shape), bool)
    for at, target in enumerate(targets):
        truth[:, at], offsets[:, at] = target.measured(grid), target.offset(grid)
        latest = grid.latest(observed[:, at])
        filled[:, at] = np.where(
            observed[latest, at], truth[latest, at], target.expand(offsets[:, at])
        )
        least, most = target.scale.minimum[grid.series], target.scale.maximum[grid.series]
        idle[:, at] = (least == 0) & (most == 0) & ~grid.ever(abs(truth[:, at]) > 0)
        never_negative[:, at] = (least >= 0) & ~grid.ever(truth[:, at] < 0)
    resident = Resident(
        values, observed, grid.series, grid.starts.astype(np.int32), units, zeros, sizes
    )
    layout = grid.names, grid.starts, grid.lengths, grid.clock, grid.times
    by_row = truth, filled, offsets, foreseen, grid.recorded, idle, never_negative
    return Dataset(config, geometry, resident, targets, *layout, *by_row)


def geometry_of(config: ForecastConfig, columns: list[Column], cycles: list[str]) -> Geometry:
    others = [column for column in columns if column.name not in config.future]
    past = [column for column in others if not (isinstance(column, Number) and column.is_static)]
    widths = {c.name: len(c.levels) if isinstance(c, Category) else 1 for c in columns}
    future = sum(widths[name] for name in config.future) + HOLIDAY_INPUTS * bool(config.holidays)
    return Geometry(
        config.lookback,
        config.horizon,
        config.sampling_rate,
        last_step_only=config.strategy == "single",
        targets=len(config.target),
        numeric=sum(isinstance(column, Number) for column in past),
        past=sum(widths[column.name] for column in past),
        future=future,
        known=future + len(others) - len(past) + 2 * len(cycles),
        padded=config.padding,
    )
