"""From a new file to a dataset, by what a run has fitted."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import note
from seqjax.data.tables.reading import Data, read_table
from seqjax.tasks.forecast.config import ForecastConfig, parse_missing
from seqjax.tasks.forecast.data.columns import Category, Column, Number, events_in, fit_scale
from seqjax.tasks.forecast.data.dataset import Dataset, build_dataset
from seqjax.tasks.forecast.data.fitted import Fitted
from seqjax.tasks.forecast.data.panel import Grid
from seqjax.tasks.forecast.data.problem import panel_of
from seqjax.tasks.forecast.data.scales import Groups, Scale
from seqjax.tasks.forecast.data.wide import in_long_form


def read_new(
    config: ForecastConfig, fitted: Fitted, data: Data, keep: Sequence[str], notes: list[str]
) -> Grid:
    """A new file, read in its own right, on the run's clock."""
    table = read_table(data, config.encoding, config.decimal, keys=(*config.series, *keep))
    table = in_long_form(config, table)[1]
    needed = [*(config.time or ()), *config.series, *(column.name for column in fitted.columns)]
    table = table.selected([*needed, *table.find_all(keep, "keep")])
    if not config.decimal:
        sizes = {c.name: c.scale.maximum for c in fitted.columns if isinstance(c, Number)}
        usual = {name: float(np.nanmean(abs(values))) for name, values in sizes.items()}
        table = dataclasses.replace(table, usual_sizes=usual)
    return panel_of(config, table, fitted.clock, notes).grid(config.horizon * config.sampling_rate)


def replay(
    config: ForecastConfig, fitted: Fitted, grid: Grid, share_to_fit: float, notes: list[str]
) -> tuple[Dataset, np.ndarray]:
    """A new file as the run would see it, and the leading steps that scale each new series."""
    index = fitted.index_of(grid.names)
    if (config.detrend or config.deseasonalize) and not config.time:
        seen = fitted.seen.steps(grid, config.target[0], index, may_shift=False)
        if not seen[index >= 0].all():
            raise UserError(
                "The run has no time column, so its trend or season can only be lined up with a "
                f"file that starts as its own did. {grid.table.name} does not."
            )
    to_fit = np.where(index < 0, np.ceil(grid.lengths * share_to_fit), 0).astype(int)
    if (index < 0).any():
        notes.append(f"{(index < 0).sum():,} series new to the run scaled by their own rows")
    events = events_in(fitted.columns, grid, config)
    columns = [_rescaled(column, index, grid, to_fit, events, config) for column in fitted.columns]
    for warning in _unlike_training(columns, grid):
        note(f"Warning: {warning}, so the forecast may be far off.")
    return build_dataset(config, grid, columns, fitted.cycles, notes), to_fit


def _rescaled(
    column: Column,
    index: np.ndarray,
    grid: Grid,
    to_fit: np.ndarray,
    events: np.ndarray,
    config: ForecastConfig,
) -> Column:
    if not isinstance(column, Number):
        return column
    if config.missing is not None:
        column = dataclasses.replace(column, markers=parse_missing(config.missing))
    if np.isnan(column.measured(grid)).all():
        raise UserError(f"{grid.table.name} has no numbers in {column.name}, which the run reads.")
    scale = Scale(*(array[index] for array in column.scale))
    if (index < 0).any() and not (column.is_static or column.is_sparse):
        own = fit_scale(column, grid, grid.before(to_fit), events, config)
        for kept, fresh in zip(scale, own, strict=True):
            kept[index < 0] = fresh[index < 0]
    return dataclasses.replace(column, scale=scale)


def _unlike_training(columns: list[Column], grid: Grid) -> Iterator[str]:
    for column in columns:
        if isinstance(column, Category):
            if len(texts := grid.labels(column.name)[1]) and (column.level(grid) < 0).all():
                yield f"{column.name} has only categories that training lacks ({listing(texts, 3)})"
            continue
        least, most = Groups(grid.series, len(grid.names)).extremes(column.measured(grid))
        low, high = column.scale.minimum, column.scale.maximum
        outside = np.flatnonzero((least > high) | (most < low))
        for at in outside[:1]:
            where = f" in {len(outside):,} series" if grid.names[0] else ""
            yield (
                f"{column.name} lies wholly outside its training range{where} ({least[at]:g} to "
                f"{most[at]:g}, against {low[at]:g} to {high[at]:g})"
            )
