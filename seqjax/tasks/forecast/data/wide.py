"""Tables with a row for each series and a column for each time, turned into long form."""

import dataclasses

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.tables.table import Table, column_key
from seqjax.data.times.columns import holds_dates
from seqjax.tasks.forecast.config import ForecastConfig


def in_long_form(config: ForecastConfig, table: Table) -> tuple[ForecastConfig, Table]:
    """Any other table stays as it is. --target, if given, names the new column of values."""
    times = _time_headings(table)
    others = [column for column in table.columns if column not in times]
    if config.time:
        is_long = config.time == ("none",) or column_key(config.time[0]) in map(column_key, others)
    else:
        is_long = len(times) < 3 or any(holds_dates(table, column) for column in others)
    if is_long or not times:
        return config, table
    time, target = (config.time or ("time",))[0], (config.target or ("value",))[0]
    if config.target[1:] or column_key(target) in map(column_key, table.columns):
        raise UserError(
            f"{table.name} has a column for each time ({listing(times, 3)}), so each row is a "
            "series. Leave out --target, or give --time if they are not times."
        )
    named = [c for c in others if table.frame[c].is_unique and len(table.frame) > 1]
    series = table.find_all(config.series, "series") or sorted(named, key=table.is_numeric)[:1]
    frame = table.frame[others].iloc[np.arange(len(table.frame)).repeat(len(times))]
    values = np.stack([table.numbers(column) for column in times], axis=1).ravel()
    frame = frame.assign(**{time: np.tile(times, len(table.frame)), target: values})
    notes = (*table.notes, f"{len(times):,} columns of times turned into rows")
    config = dataclasses.replace(config, time=(time,), target=(target,), series=tuple(series))
    return config, dataclasses.replace(table, frame=frame, notes=notes)


def _time_headings(table: Table) -> list[str]:
    names = pd.Series([name for name in table.columns if any(map(str.isdigit, name))], dtype="str")
    if (years := names.str.fullmatch(r"(18|19|20|25)\d\d(\d\d){0,2}")).any():
        return names[years].tolist()
    return names.tolist() if holds_dates(Table(names.to_frame("name"), "", ""), "name") else []
