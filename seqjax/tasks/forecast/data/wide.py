"""Tables with a row for each series and a column for each time, turned into long form."""

import dataclasses
import re

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.tables.table import Table, column_key
from seqjax.data.times.columns import date_part, holds_dates, is_named
from seqjax.tasks.forecast.config import ForecastConfig

# Also as R, the World Bank and others decorate it: X1970, 1970 [YR1970], 1970年.
_YEAR = re.compile(r"(?:X|F?Y|พ\.ศ\. ?)?((?:18|19|20|25)\d\d(?:\d\d){0,2})(?:年| \[YR\d+\])?")


def in_long_form(config: ForecastConfig, table: Table) -> tuple[ForecastConfig, Table]:
    """Any other table stays as it is. --target, if given, names the new column of values."""
    times = _time_headings(table)
    others = [column for column in table.columns if column not in times]
    if config.time:
        is_long = config.time == ("none",) or column_key(config.time[0]) in map(column_key, others)
    else:
        is_long = len(times) < 3 or any(_is_time(table, column) for column in others)
    if is_long or not times:
        return config, table
    time, target = (config.time or ("time",))[0], (config.target or ("value",))[0]
    if config.target[1:] or column_key(target) in map(column_key, table.columns):
        raise UserError(
            f"{table.name} has a column for each time ({listing(times, 3)}), so each row is a "
            "series. Leave out --target, or give --time if they are not times."
        )
    keys = [column for column in others if table.frame[column].dtype.kind != "f"]
    named = [c for c in keys if table.frame[c].is_unique and len(table.frame) > 1]
    series = table.find_all(config.series, "series") or sorted(named, key=table.is_numeric)[:1]
    frame = table.frame[others].iloc[np.arange(len(table.frame)).repeat(len(times))]
    values = np.stack([table.numbers(column) for column in times], axis=1).ravel()
    frame = frame.assign(**{time: np.tile(list(times.values()), len(table.frame)), target: values})
    notes = (*table.notes, f"{len(times):,} columns of times turned into rows")
    config = dataclasses.replace(config, time=(time,), target=(target,), series=tuple(series))
    return config, dataclasses.replace(table, frame=frame, notes=notes)


def _is_time(table: Table, column: str) -> bool:
    """A date that hardly varies says when the table was made."""
    varies = table.frame[column].nunique() > min(3, len(table.frame) - 1)
    return varies and bool(is_named(column) or date_part(column) or holds_dates(table, column))


def _time_headings(table: Table) -> dict[str, str]:
    """Each with the time that it stands for."""
    if years := {name: found[1] for name in table.columns if (found := _YEAR.fullmatch(name))}:
        return years
    names = pd.Series([name for name in table.columns if any(map(str.isdigit, name))], dtype="str")
    are_dates = holds_dates(Table(names.to_frame("name"), "", ""), "name")
    return {name: name for name in names if are_dates}
