"""Finds the columns of a table that hold its time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.tables.table import Table, plain_name
from seqjax.data.times import dates

DATE_PARTS = {
    "year": "year|yr|yyyy|ปี|พ.ศ.|年|年份",
    "quarter": "quarter|qtr|ไตรมาส|季度",
    "month": "month|mon|mo|mnth|เดือน|月|月份",
    "week": "week|wk|week.?(of.?year|no|number)|สัปดาห์|周",
    "day": "day|dy|day.?of.?month|วัน|วันที่|日",
    "day of year": "doy|yday|day.?of.?year",
    "hour": "hour|hr|hour.?(ending|beginning|of.?day)|ชั่วโมง|时|小时",
    "minute": "minute|นาที|分|分钟",
    "second": "second|วินาที|秒",
}
TIME_OF_DAY = ("hour", "minute", "second")
_TIME_NAME = re.compile(r"date|time|date.?time|time.?stamp|ds|ts|step|period|เวลา|วันที่|时间|日期")
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?|\d\d\.\d\d\.\d\d"
# A year, a time of day, a period such as Q3 or Week 12, or a day without its year.
_MONTH = "(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
_SIGN_OF_TIME = (
    r"(?i)(?:^|\D)(?:19|20|25)\d\d(?:$|\D)|\d:\d\d|^(?:q|w|wk|week|day|fy) ?\d|^h[12]\D|^\d[qh]\d\d"
    rf"|\d月|^\d\d?[- ]{_MONTH}|^{_MONTH}[a-z]*[- ]\d\d?$"
)


def date_part(column: str) -> str | None:
    name = plain_name(column)
    return next((part for part, names in DATE_PARTS.items() if re.fullmatch(names, name)), None)


def is_named(column: str) -> bool:
    return bool(_TIME_NAME.fullmatch(plain_name(column)))


def holds_numbers(table: Table, column: str) -> bool:
    """Whether its cells are numbers, and not months written as 01.2005."""
    return table.is_numeric(column) and not dates.are_dotted_months(_sample(table, column))


def holds_dates(table: Table, column: str) -> bool:
    cells = table.frame[column].dropna()
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    if cells.empty or holds_numbers(table, column):
        return False
    texts, _ = dates.respell(_sample(table, column))
    return bool(dates.fitting_formats(dates.split_offsets(texts)[0]))


def holds_clock(table: Table, column: str) -> bool:
    return _sample(table, column).str.fullmatch(_CLOCK).sum() > 0.8 * len(_sample(table, column))


def find_time_columns(
    table: Table, candidates: list[str], keys: Sequence[str] = ()
) -> tuple[str, ...]:
    """The columns that hold the time within each series of `keys`. Empty if none seems to."""

    def repeats(*columns: str) -> bool:
        return table.frame.head(100_000).duplicated([*columns, *keys]).mean() > 0.3

    whole = (c for c in candidates if date_part(c) and not _has_fractions(table, c))
    parts = {part: column for column in whole if (part := date_part(column))}
    clocks = sorted((c for c in candidates if holds_clock(table, c)), key=is_named, reverse=True)
    clocks = clocks[:1] or [parts[part] for part in TIME_OF_DAY if part in parts]
    days: list[tuple[str, ...]] = [(c,) for c in candidates if holds_dates(table, c)]
    if not days and "year" in parts and parts.keys() - {"year", *TIME_OF_DAY}:
        days = [tuple(column for part, column in parts.items() if part not in TIME_OF_DAY)]
    # A time of day is added only to days that would repeat without it.
    choices = days + [(*day, *clocks) for day in days if clocks and day[0] not in clocks]
    if choices:
        return min(choices, key=lambda some: (repeats(*some), not is_named(some[0]), len(some)))
    named = [column for column in candidates if is_named(column) or date_part(column) == "year"]
    if found := named or [c for c in candidates if _is_even(table, c) and not repeats(c)]:
        return (found[0],)
    texts = [column for column in candidates if not table.is_numeric(column)]
    unread = [c for c in texts if _sample(table, c).str.contains(_SIGN_OF_TIME).mean() > 0.9]
    if (unread := unread or list(parts.values())) and not repeats(*unread):
        raise UserError(
            f"{table.name}: {listing(unread)} seems to hold times, but could not be read. Give "
            "--time with --time_format, or --time=none to take the rows in order."
        )
    return ()


def _has_fractions(table: Table, column: str) -> bool:
    """Then HR is a heart rate, and Mo is molybdenum."""
    return table.is_numeric(column) and np.mean(table.numbers(column) * 4 % 1 > 0) > 0.3


def _sample(table: Table, column: str) -> pd.Series:
    return dates.sample_of(table.frame[column].dropna()).astype("str").str.strip()


def _is_even(table: Table, column: str) -> bool:
    """Years, 202403, Unix times and the like: evenly spaced once sorted, whatever their name."""
    if table.frame[column].dtype.kind not in "iuf":
        return False
    values = np.unique(table.frame[column].dropna())
    if len(values) <= 10 or (values % 1).any() and not (1800 < values[0] < 2600 or values[0] > 3e8):
        return False
    # A column that starts at 0 or 1 may only number the rows, so it needs a name to count.
    counts_rows = values[0] <= 1 and not (date_part(column) or plain_name(column) == "t")
    gaps = np.diff(values)
    return not counts_rows and np.mean(abs(gaps / np.median(gaps) - 1) < 0.1) > 0.75
