"""From a log, with any number of rows at any times, to a row for each series and step."""

import dataclasses

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.terminal import count
from seqjax.data.tables.table import Table, merge_spellings
from seqjax.data.times.clock import DAY, WEEK, Clock
from seqjax.data.times.reading import NO_TIME, Times
from seqjax.tasks.forecast.config import ForecastConfig, parse_every, parse_missing

# Times count from a Thursday.
_MONDAY = 4 * DAY


def resampled(
    config: ForecastConfig, table: Table, times: Times | None, notes: list[str]
) -> tuple[Table, Times]:
    """Targets are combined by --aggregate. Other numbers take their mean, and texts their last."""
    clock = Clock(*parse_every(config.every)) if config.every else None
    if times is None or clock and not times.dated:
        raise UserError(f"--every and --aggregate need a column of dates. {table.name} has none.")
    rows = np.flatnonzero(times.values != NO_TIME)
    if len(rows) < len(times.values):
        notes.append(f"{count(len(times.values) - len(rows), 'row')} without a time left out")
    rows = rows[np.argsort(times.instants[rows], kind="stable")]
    exact = times.take(rows)
    steps = _floored(exact, clock) if clock else exact

    # A marker of a missing value must not be summed.
    markers = parse_missing(config.missing) if config.missing else [-9999]
    columns, how = {}, {}
    for name in table.columns:
        if name in config.series:
            codes, texts = merge_spellings(*table.labels(name))
            columns[name] = pd.Categorical.from_codes(codes[rows], texts)
        elif name in config.time or not table.is_numeric(name):
            columns[name], how[name] = table.frame[name].array[rows], "last"
        else:
            values = table.numbers(name, notes if name in config.target else None)[rows]
            columns[name] = np.where(np.isin(values, markers), np.nan, values)
            how[name] = config.aggregate or "last" if name in config.target else "mean"
    keys = [*(pd.Series(columns[name]).cat.codes for name in config.series), steps.instants]
    groups = pd.DataFrame(columns).groupby(keys, sort=False)
    firsts = np.unique(groups.ngroup(), return_index=True)[1]
    if len(firsts) < len(rows) and not config.aggregate:
        raise UserError(
            f"{table.name} has several rows in one step of --every={config.every}. Say how to "
            "combine them: --aggregate=sum, mean or last."
        )
    frame = groups.agg(dict.fromkeys(config.series, "first") | how)
    for target in config.target:  # pandas sums empty cells to 0.
        frame[target] = frame[target].where(groups[target].count() > 0)
    frame.index = table.frame.index[rows[firsts]]
    notes.append(f"{count(len(rows), 'row')} combined into {len(frame):,}")
    if clock and config.aggregate == "sum":
        is_measured = ~np.isnan(columns[config.target[0]])
        for step in _partial_steps(exact.values[is_measured], steps.values[is_measured]):
            frame.loc[steps.values[firsts] == step, list(config.target)] = np.nan
            shown = pd.Timestamp(step, unit="us").isoformat(" ").removesuffix(" 00:00:00")
            notes.append(f"the step of {shown} left out, since the file has only a part of it")
    return dataclasses.replace(table, frame=frame), steps.take(firsts)


def _floored(times: Times, clock: Clock) -> Times:
    """Each time as the start of its step. Weeks start on Monday."""
    if clock.unit == "month":
        months = times.values.view("datetime64[us]").astype("datetime64[M]").view(np.int64)
        starts = (months - months % clock.step).view("datetime64[M]").astype("datetime64[us]")
        return dataclasses.replace(times, values=starts.view(np.int64), offsets=None)
    size = int(clock.duration)
    values = times.values - (times.values - _MONDAY * (size % WEEK == 0)) % size
    return dataclasses.replace(times, values=values, offsets=times.offsets if size < DAY else None)


def _partial_steps(exact: np.ndarray, steps: np.ndarray) -> list[int]:
    """The first step if it starts far later than the others do, and the last if it ends early."""
    spans = pd.Series(exact - steps).groupby(steps).agg(["min", "max"])
    if len(spans) < 5:
        return []
    slack = (spans["max"] - spans["min"]).median() / 10
    is_late = spans["min"].iloc[0] > spans["min"].iloc[1:].quantile(0.98) + slack
    is_early = spans["max"].iloc[-1] < spans["max"].iloc[:-1].quantile(0.02) - slack
    return spans.index[[0, -1]][[is_late, is_early]].tolist()
