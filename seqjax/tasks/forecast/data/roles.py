"""Which column of a table plays which part."""

import re

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.sources import named_set
from seqjax.data.tables.table import Table, plain_name
from seqjax.data.times.columns import date_part, find_time_columns, holds_clock, holds_dates
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.panel import Grid

MOST_LEVELS = 32
_COUNTER_NAME = re.compile(r"no\.?|#|id|index|row|rownames|unnamed: \d+|ลำดับ|序号")
_CALENDAR_NAME = re.compile(r"weekday|dow|doy|day.?of.?(week|month|year)|week.?of.?year")


def resolve_roles(config: ForecastConfig, table: Table) -> ForecastConfig:
    """The config with the table's own spelling of each name, and the time and target found."""
    named = named_set(config.data)
    target = table.find_all(
        config.target or ([named.target] if named and named.target else []), "target"
    )
    series = table.find_all(config.series, "series")
    future = table.find_all(config.future, "future")
    features = _optional(table, config.features, "features")
    time = _optional(table, config.time, "time")
    free = [column for column in table.columns if column not in (*target, *series, *future)]
    if time is None:
        candidates = [c for c in free if c not in (features or ()) or holds_dates(table, c)]
        # With no target named, a lone column is the target, however steadily it rises.
        time = find_time_columns(table, candidates, series) if target or free[1:] else ()
    if not target:
        numeric = [
            c for c in free if c not in time and table.is_numeric(c) and not is_counter(table, c)
        ]
        if len(numeric) != 1:
            choices = listing(numeric or table.columns)
            raise UserError(
                f"Say which column of {table.name} to forecast with --target: {choices}."
            )
        target = (numeric[0],)
    for column in target:
        if not table.is_numeric(column):
            raise UserError(
                f"--target={column} must hold numbers, but in {table.name} it does not."
            )
    roles = {"target": target, "time": time, "series": series, "future": future}
    taken: dict[str, str] = {}
    for flag, columns in roles.items():
        for column in columns:
            if taken.setdefault(column, flag) != flag:
                raise UserError(f"{column} cannot be both --{taken[column]} and --{flag}.")
    if features:
        features = tuple(column for column in features if column not in (*target, *future, *time))
    return config.replaced(roles | {"features": features})


def choose_features(
    config: ForecastConfig, grid: Grid, training: np.ndarray
) -> tuple[tuple[str, ...], list[str]]:
    """The other columns that can help, judged on training rows, and why each of the rest cannot."""
    taken = (*config.target, *(config.time or ()), *config.series, *config.future)
    reasons = {c: _objection(grid, c, training) for c in grid.table.columns if c not in taken}
    chosen = tuple(sorted((column for column, why in reasons.items() if not why), key=plain_name))
    return chosen, [f"{column} ({why})" for column, why in reasons.items() if why]


def is_counter(table: Table, column: str) -> bool:
    """Whether a column only numbers the rows, in whatever order they stand."""
    cells = table.frame[column]
    if cells.dtype.kind not in "iuf" or (cells.head(100) % 1 != 0).any():
        return False
    distinct = cells.nunique()
    dense = cells.min() in (0, 1) and cells.max() <= distinct
    return distinct > 0.9 * len(cells) and bool(
        dense or _COUNTER_NAME.fullmatch(plain_name(column))
    )


def _optional(table: Table, names: tuple[str, ...] | None, flag: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    return () if names == ("none",) and "none" not in table.columns else table.find_all(names, flag)


def _objection(grid: Grid, column: str, training: np.ndarray) -> str:
    table = grid.table
    in_file = training & (grid.rows >= 0)
    if date_part(column) or _CALENDAR_NAME.fullmatch(plain_name(column)):
        return "part of the date"
    if holds_dates(table, column) or holds_clock(table, column):
        return "a time"
    if is_counter(table, column):
        return "a row counter"
    numeric = table.is_numeric(column)
    try:
        values = grid.numbers(column)[in_file] if numeric else grid.labels(column)[0][in_file]
    except UserError as error:
        raise UserError(f"{error} Or name the columns to use with --features.") from error
    present = values[~np.isnan(values)] if numeric else values
    # An empty text is a category of its own, as on the days that are no holiday.
    if len(present) < max(len(values) / 2, 1) or not numeric and (values >= 0).sum() < 3:
        return "mostly empty"
    if present.min() == present.max():
        return "constant"
    if not numeric:
        levels = len(pd.unique(values))
        return "too many different texts" if levels > min(2 * MOST_LEVELS, len(values) / 3) else ""
    rises = np.diff(values)[np.diff(grid.series[in_file]) == 0]
    return (
        "a row counter" if len(rises) and rises[0] > 0 and np.mean(rises == rises[0]) > 0.95 else ""
    )
