"""Finds the columns of a table that hold its time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqjax.data import dates
from seqjax.data.tables import Table, plain_name
from seqjax.errors import UserError

DATE_PARTS = {
    "year": ("year", "yr", "yyyy", "ปี", "พ.ศ.", "年", "年份"),
    "quarter": ("quarter", "qtr", "ไตรมาส", "季度"),
    "month": ("month", "mon", "mo", "mnth", "เดือน", "月", "月份"),
    "week": ("week", "wk", "สัปดาห์", "周"),
    "day": ("day", "dy", "วัน", "วันที่", "日"),
    "hour": ("hour", "hr", "ชั่วโมง", "时", "小时"),
    "minute": ("minute", "นาที", "分", "分钟"),
    "second": ("second", "วินาที", "秒"),
}
_TIME_NAME = re.compile(r"date|time|date.?time|time.?stamp|ds|ts|step|period|เวลา|วันที่|时间|日期")
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?|\d\d\.\d\d\.\d\d"


def date_part(column: str) -> str | None:
    return next((part for part, names in DATE_PARTS.items() if plain_name(column) in names), None)


def holds_numbers(table: Table, column: str) -> bool:
    """Whether its cells are numbers, and not months written as 01.2005."""
    sample = table.frame[column].dropna().head(100)
    return table.is_numeric(column) and (
        sample.dtype.kind != "O" or not dates.are_dotted_months(sample)
    )


def holds_dates(table: Table, column: str) -> bool:
    cells = table.frame[column].dropna()
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    if cells.empty or holds_numbers(table, column):
        return False
    texts, _ = dates.respell(dates.sample_of(cells).astype("str").str.strip())
    return bool(dates.fitting_formats(dates.split_offsets(texts)[0]))


def holds_clock(table: Table, column: str) -> bool:
    sample = table.frame[column].dropna().head(100).astype("str").str.strip()
    return len(sample) > 0 and sample.str.fullmatch(_CLOCK).mean() > 0.8


def find_time_columns(
    table: Table, candidates: list[str], keys: Sequence[str] = ()
) -> tuple[str, ...]:
    """The columns that hold the time within each series of `keys`, if any plainly do."""

    def repeats(*columns: str) -> bool:
        return table.frame.head(100_000).duplicated([*columns, *keys]).mean() > 0.3

    def is_named(column: str) -> bool:
        return bool(_TIME_NAME.fullmatch(plain_name(column)))

    parts = {part: column for column in candidates if (part := date_part(column))}
    if dated := [column for column in candidates if holds_dates(table, column)]:
        clocks = sorted(
            (c for c in candidates if holds_clock(table, c)), key=is_named, reverse=True
        )[:1]
        clocks = clocks or [parts[part] for part in ("hour", "minute") if part in parts]
        # A time of day is added only to days that would repeat without it.
        choices: list[tuple[str, ...]] = [(day,) for day in dated]
        choices += [(day, *clocks) for day in dated if clocks and day not in clocks]
        return min(
            choices, key=lambda columns: (repeats(*columns), not is_named(columns[0]), len(columns))
        )
    if "year" in parts and len(parts) > 1:
        unneeded = "week" if "day" in parts else None
        return tuple(parts[part] for part in DATE_PARTS if part in parts and part != unneeded)
    for column in (c for c in candidates if is_named(c) or date_part(c) == "year"):
        # If it cannot be read, an error is better than rows out of order.
        if not table.is_numeric(column) or "date" in plain_name(column) or _is_whole(table, column):
            return (column,)
    steady = [c for c in candidates if table.is_numeric(c) and _runs_like_a_clock(table, c)]
    return tuple(column for column in steady if not repeats(column))[:1]


def _is_whole(table: Table, column: str) -> bool:
    try:
        values = table.numbers(column)
    except UserError:
        return False
    return not np.isnan(values).all() and (not np.nansum(values % 1) or np.nanmin(values) > 3e8)


def _runs_like_a_clock(table: Table, column: str) -> bool:
    """Years, 202403, Unix times and the like: evenly spaced once sorted, whatever their name."""
    if not _is_whole(table, column):
        return False
    values = np.unique(table.numbers(column))
    gaps = np.diff(values[~np.isnan(values)])
    # A column that starts at 0 or 1 may only number the rows, so it needs a name to count.
    counts_rows = values[0] <= 1 and not (date_part(column) or plain_name(column) == "t")
    return (
        len(gaps) >= 10
        and not counts_rows
        and np.mean(abs(gaps / np.median(gaps) - 1) < 0.1) > 0.75
    )
