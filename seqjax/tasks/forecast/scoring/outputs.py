"""Forecasts as tables: a row for each step of each window."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.times.clock import WEEK
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.panel import Grid
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.intervals import Multiples, quantiles_of


def future_table(
    forecaster: Forecaster,
    dataset: Dataset,
    multiples: Multiples | None,
    notes: list[str],
    kept: pd.DataFrame,
) -> pd.DataFrame:
    """The steps after the end of each series, as far as the columns known in advance go."""
    origins, geometry = dataset.starts + dataset.lengths - 1, dataset.geometry
    short = dataset.lengths < geometry.least_history
    if short.all():
        raise UserError(
            f"A forecast needs the last {geometry.span:,} steps, but there are only "
            f"{dataset.lengths.max():,}. Give a longer history."
        )
    if short.any():
        notes.append(f"{short.sum():,} series shorter than the lookback repeat their first value")
    foreseen = dataset.foreseen[geometry.target_rows(origins)]
    covered = np.logical_or.accumulate(foreseen[:, ::-1], axis=1)[:, ::-1].ravel()
    columns = listing(dataset.config.future)
    if not covered.any():
        raise UserError(
            f"A forecast needs the coming values of {columns}. Add {geometry.reach:,} rows with "
            "their times and those values, and leave the target empty."
        )
    if gaps := int((covered & ~foreseen.ravel()).sum()):
        notes.append(f"{gaps:,} steps lack a value of {columns}, and use the last one before")
    if not covered.all():
        notes.append(f"{(~covered).sum():,} steps not forecast for want of {columns}")
    table, rows = _table(forecaster, dataset, origins, multiples), geometry.target_rows(origins)
    for name in kept.columns.difference(list(table), sort=False):
        table[name] = kept[name].iloc[rows.ravel()].array
    if (shut := _is_shut(dataset, rows.ravel())).any():
        notes.append(f"{shut.sum():,} steps left out because their series is shut then")
    return table[covered & ~shut].reset_index(drop=True)


def carried(grid: Grid, columns: Sequence[str]) -> pd.DataFrame:
    """These columns at each step. One without a row takes a value that holds for all its series."""
    frame = grid.table.frame[list(columns)].reset_index(drop=True).astype(object)
    frame = frame.reindex(grid.rows).reset_index(drop=True)
    for name, cells in frame.items():
        by_series = cells.groupby(grid.series)
        is_fixed = by_series.transform("nunique") == 1
        frame[name] = cells.where(grid.rows >= 0, by_series.transform("first").where(is_fixed))
    return frame


def _is_shut(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """The clock has every time at which any series is open, but each may have its own."""
    clock, series = dataset.clock, dataset.resident.series
    steps = np.arange(len(series)) - dataset.starts[series]
    absent = np.bincount(series, ~dataset.recorded & (steps < dataset.lengths[series]))
    if not (absent.any() and clock.duration) or WEEK % clock.duration:
        return np.zeros(len(rows), bool)
    week = round(WEEK / clock.duration * (len(clock.open) / clock.period if clock.open else 1))
    times = series.astype(np.int64) * week + steps % week
    by_chance = (absent / dataset.lengths) ** (dataset.lengths // week)
    return ~np.isin(times[rows], times[dataset.recorded]) & (by_chance < 1e-3)[series[rows]]


def backtest_table(
    forecaster: Forecaster, dataset: Dataset, origins: np.ndarray, multiples: Multiples | None
) -> pd.DataFrame:
    """Each window's forecast, with its origin, its step and what was then measured."""
    table, geometry = _table(forecaster, dataset, origins, multiples), dataset.geometry
    times = dataset.times_at(origins.repeat(len(geometry.steps)))
    place = len(dataset.config.series)
    table.insert(place, _unused("forecast_origin", table), times)
    table.insert(place + 1, _unused("step", table), np.tile(geometry.steps, len(origins)))
    truth = dataset.truth[geometry.target_rows(origins).ravel()]
    for target, values in zip(dataset.config.target, truth.T, strict=True):
        table[_unused(f"{target}_actual", table)] = values
    return table


def _table(
    forecaster: Forecaster, dataset: Dataset, origins: np.ndarray, multiples: Multiples | None
) -> pd.DataFrame:
    config, rows = dataset.config, dataset.geometry.target_rows(origins).ravel()
    point, spread = forecaster(dataset, origins)
    names = np.array(dataset.names, object)[dataset.resident.series[rows]]
    table = pd.DataFrame(names, columns=list(config.series))
    time = config.time[0] if config.time and len(config.time) == 1 else "time"
    values = {target: point[..., i].ravel() for i, target in enumerate(config.target)}
    table[_unused(time, [*table, *values])] = dataset.times_at(rows)
    if multiples is not None:
        quantiles = quantiles_of(dataset, origins, point, spread, multiples)
        for i, target in enumerate(config.target):
            for level, quantile in zip(config.quantiles, quantiles, strict=True):
                values[f"{target}_q{level:g}"] = quantile[..., i].ravel()
    return pd.concat([table, pd.DataFrame(values)], axis=1)


def _unused(name: str, taken: pd.DataFrame | list[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name
