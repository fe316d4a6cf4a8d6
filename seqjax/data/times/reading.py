"""The time of each row, from one column or several."""

import dataclasses
import re
import zoneinfo
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.data.tables.table import Table, plain_name
from seqjax.data.times import dates
from seqjax.data.times.columns import DATE_PARTS, TIME_OF_DAY, date_part, holds_clock, holds_numbers

NO_TIME = np.iinfo(np.int64).min
MINUTE = 60_000_000
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Digits that make a date in one of these ways could make another, so the user is asked.
_UNCLEAR = {6: ("%y%m%d", "%d%m%y", "%m%d%y"), 8: ("%d%m%Y", "%m%d%Y")}
_CONVERTED = "Buddhist-era years converted"
_UNIX_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1, "nanoseconds": 1e-3}


@dataclasses.dataclass(frozen=True)
class Times:
    """`values` are microseconds on the wall clock if `dated`, else plain whole numbers."""

    values: np.ndarray
    dated: bool
    # Minutes ahead of UTC, if the file or --timezone says.
    offsets: np.ndarray | None = None
    spelling: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def instants(self) -> np.ndarray:
        """Values that keep rising when the clocks go back."""
        return (
            self.values
            if self.offsets is None
            else self.values - self.offsets.astype(np.int64) * MINUTE
        )

    def take(self, rows: np.ndarray) -> Times:
        offsets = None if self.offsets is None else self.offsets[rows]
        return dataclasses.replace(self, values=self.values[rows], offsets=offsets)

    def shown(self, timezone: str = "", by_wall: bool = False) -> pd.Index:
        """The times as a user should see them. `by_wall` trusts the values, not their offsets."""
        if not self.dated:
            return pd.Index(self.values)
        wall = pd.DatetimeIndex(self.values.view("datetime64[us]"))
        if self.offsets is None:
            return wall
        zone = timezone or int(self.offsets[-1]) * 60
        if by_wall:
            return wall.tz_localize(zone, np.ones(len(wall), bool), "shift_forward")
        return pd.DatetimeIndex(self.instants.view("datetime64[us]"), tz="UTC").tz_convert(zone)


def read_times(
    table: Table,
    columns: tuple[str, ...],
    spelling: str | None,
    timezone: str,
    strict: bool = True,
    keys: Sequence[str] = (),
) -> Times:
    """NO_TIME marks rows without a time. Unless `strict`, `spelling` only settles a doubt.

    `keys` are the columns that tell series apart.
    """
    parts = {date_part(c): c for c in columns if date_part(c) not in (None, *TIME_OF_DAY)}
    if "year" in parts and len(parts) > 1:
        times, clocks = _from_parts(table, parts), [c for c in columns if c not in parts.values()]
    elif holds_numbers(table, columns[0]) and not (spelling and (strict or spelling != dates.ISO)):
        times, clocks = _from_numbers(table, columns[0]), list(columns[1:])
    else:
        times, clocks = _from_dates(table, columns[0], spelling, strict), list(columns[1:])
    for column in clocks:
        times = _plus_clock(times, table, column)
    return _in_zone(times, table, timezone, keys) if timezone and times.dated else times


def _microseconds(stamps: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    return stamps.to_numpy("datetime64[us]").view(np.int64)


def _from_stamps(stamps: pd.Series) -> Times:
    if stamps.dt.tz is None:
        return Times(_microseconds(stamps), True)
    wall = _microseconds(stamps.dt.tz_localize(None))
    offsets = (wall - _microseconds(stamps.dt.tz_convert(None))) // MINUTE
    return Times(wall, True, offsets.astype(np.int16))


def _from_numbers(table: Table, column: str) -> Times:
    values = table.numbers(column)
    present = ~np.isnan(values)
    known = values[present]
    named_date = re.search("date|วันที่|日期", plain_name(column))
    if named_date and len(known) and 10_000 < known.min() <= known.max() < 80_000:
        stamps = pd.to_datetime(values, unit="D", origin="1899-12-30").round("s")
        return Times(_microseconds(stamps), True, notes=("times are spreadsheet serial numbers",))
    whole = np.where(present, values, 0).astype(np.int64)
    is_whole = len(known) > 0 and not (known % 1).any()
    digits = len(str(whole.max()))
    scale = 10 ** max(digits - 4, 0)
    if is_whole and digits in _COMPACT and 1800 * scale < known.min() <= known.max() < 2600 * scale:
        era = dates.BUDDHIST_ERA * scale if known.min() > 2400 * scale else 0
        by_week = digits == 6 and (known % 100).max() <= 53 and np.mean(known % 100 > 13) > 0.25
        # Many dates without a week past 31 are days, as in 230115.
        by_week &= bool((known % 100).max() > 31 or np.ptp(known // 100) < 2)
        spelling = dates.YEAR_WEEK if by_week else _COMPACT[digits]
        stamps = dates.parse(pd.Series(whole - era).astype("str"), spelling)
        unread = np.flatnonzero(present & stamps.isna())
        if not len(unread):
            # A later file may have only weeks that could be months.
            return Times(_microseconds(stamps), True, spelling=spelling if by_week else None)
        if by_week or len(unread) < len(known) / 10:
            raise UserError(
                f"{table.name}, row {table.row_number(unread[0])}, column {column}: "
                f"{whole[unread[0]]} is no date like the others ({spelling}). Correct it, or give "
                "--time=none to take the rows in order."
            )
    for unit, size in _UNIX_UNITS.items():
        if len(known) and 3e14 < known.min() * size <= known.max() * size < 4e15:
            wall = np.where(present, np.nan_to_num(values * size).round().astype(np.int64), NO_TIME)
            return Times(
                wall, True, np.zeros(len(wall), np.int16), notes=(f"times are Unix {unit}",)
            )
    months = (values - 1970) * 12  # As R writes them: 1949.083.
    if not is_whole and digits == 4 and np.nanmax(abs(months - months.round())) < 0.07:
        return Times(_microseconds(pd.Series(months.round().astype("datetime64[M]"))), True)
    if not is_whole:
        raise UserError(
            f"{table.name}, column {column}: times must be dates or whole numbers. Name another "
            "column with --time, or give --time=none to take the rows in order."
        )
    distinct = pd.Series(np.unique(whole[present])[:2000]).astype("str").str.zfill(digits)
    for spelling in _UNCLEAR.get(digits, ()) if len(distinct) > 31 else ():
        if dates.parse(distinct, spelling).notna().all():
            raise UserError(
                f"{table.name}, column {column}: {distinct[0]} looks like a date. Say how it is "
                f"written, as in --time_format={spelling}"
            )
    return Times(np.where(present, whole, NO_TIME), False)


def _from_parts(table: Table, columns: dict[Any, str]) -> Times:
    """From a year, and the finest other parts that are there."""

    def numbers(part: str) -> np.ndarray:
        if table.is_numeric(columns[part]):
            return table.numbers(columns[part])
        codes, names = table.labels(columns[part])
        texts = dates.respell(names.to_series() + " 2000")[0]
        months = pd.to_datetime(texts, format="mixed", errors="coerce").dt
        return np.append(months.quarter if part == "quarter" else months.month, np.nan)[codes]

    def date(month: Any, day: Any) -> pd.Series:
        parts = pd.DataFrame({"year": year, "month": month, "day": day})
        return pd.to_datetime(parts, errors="coerce")

    buddhist = bool(np.nanmedian(numbers("year")) > 2400)
    year = numbers("year") - dates.BUDDHIST_ERA * buddhist
    if "month" in columns and "day" in columns:
        stamps = date(numbers("month"), numbers("day"))
    elif "day of year" in columns or columns.keys() == {"year", "day"}:
        days = numbers("day of year" if "day of year" in columns else "day")
        stamps = date(1, 1) + pd.to_timedelta(days - 1, "D")
    elif "week" in columns:  # ISO week 1 is the one with the 4th of January in it.
        days = 7 * (numbers("week") - 1) - date(1, 4).dt.day_of_week
        stamps = date(1, 4) + pd.to_timedelta(days, "D")
    else:
        stamps = date(numbers("month") if "month" in columns else 3 * numbers("quarter") - 2, 1)
    for row in np.flatnonzero(stamps.isna() & ~np.isnan(year))[:1]:
        where = f"{table.name}, row {table.row_number(row)}"
        raise UserError(f"{where}: {', '.join(columns.values())} do not make a date. Correct it.")
    return Times(_microseconds(stamps), True, notes=(_CONVERTED,) if buddhist else ())


def _from_dates(table: Table, column: str, spelling: str | None, strict: bool) -> Times:
    cells = table.frame[column]
    if isinstance(cells.dtype, pd.PeriodDtype):
        return _from_stamps(cells.dt.to_timestamp())
    if cells.dtype.kind == "M" and cells.dt.year.median() < 2400:
        return _from_stamps(cells)
    # Many series share their times, so each text is read once.
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    written = pd.Series(distinct).astype("str").str.strip()
    if cells.dtype.kind == "f":
        written = written.str.removesuffix(".0")
    if re.search("[ก-๙]", column):  # Under a Thai heading, 1/3/67 is in 2567.
        written = written.str.replace(r"^(\d\d?/\d\d?/)([4-9]\d)\b", r"\g<1>25\2", regex=True)
    present = (written.str.len() > 0).to_numpy()
    texts, buddhist = dates.respell(written if present.all() else written[present])
    if spelling and not buddhist and all(dates.reads(t, spelling) for t in written[present][:20]):
        texts = written[present]  # The user's format is for the texts as they are.
    texts, offsets = dates.split_offsets(texts)
    if not (spelling and strict):
        spelling = _choose_format(table, column, texts, spelling)
    try:
        stamps = dates.parse(texts, spelling.removesuffix("%z").strip())
    except (ValueError, re.error) as error:
        raise UserError(f"--time_format={spelling}: {error}") from error
    values = np.full(len(written), NO_TIME)
    values[present] = _microseconds(stamps)
    values = values[codes]
    unread = stamps.isna() if offsets is None else stamps.isna() | offsets.isna()
    # Totals and notes under the table have no time. Anywhere else, that is a mistake.
    last = np.flatnonzero(values != NO_TIME).max(initial=-1)
    for row in np.flatnonzero(np.isin(codes, stamps.index[unread])):
        text = written[codes[row]]
        if row <= last or last < 0 or re.match(r"\d+($|[-/.:])", text):
            raise UserError(
                f"{table.name}, row {table.row_number(row)}, column {column}: {text!r} is not "
                f"written like the other times ({spelling}). Correct it, or give --time_format."
            )
    minutes = None
    if offsets is not None:
        minutes = offsets.reindex(written.index).fillna(0).to_numpy(np.int16)[codes]
    return Times(values, True, minutes, spelling, (_CONVERTED,) if buddhist else ())


def _choose_format(table: Table, column: str, texts: pd.Series, preferred: str | None) -> str:
    formats = dates.fitting_formats(texts)
    where = f"{table.name}, column {column}"
    if preferred and (preferred in formats or not formats):
        return preferred
    if not formats:
        raise UserError(
            f"{where}: could not read {next(iter(texts), '')!r} as a time. Give its format, as in "
            "--time_format='%d/%m/%Y %H:%M', or give --time=none to take the rows in order."
        )
    for other in formats[1:]:
        one, another = (_microseconds(dates.parse(texts, each)) for each in (formats[0], other))
        for text in texts[one != another][:1]:
            raise UserError(
                f"{where}: {text!r} could be read in two ways. Give "
                f"--time_format='{formats[0]}' or --time_format='{other}'."
            )
    return formats[0]


def _plus_clock(times: Times, table: Table, column: str) -> Times:
    """Adds a column of clock times, or of hours, minutes or seconds, to a column of days."""
    part = date_part(column)
    if times.dated and holds_clock(table, column):
        codes, texts = table.labels(column)
        texts = texts.str.replace(r"^(\d\d)\.(\d\d)\.", r"\1:\2:", regex=True)
        late = texts.str.startswith("24:")
        clock = pd.to_datetime(
            texts.str.replace("^24:", "0:", regex=True), format="mixed", errors="coerce"
        )
        spans = (clock - clock.normalize() + pd.to_timedelta(late * 1, "D")).take(
            codes, fill_value=pd.NaT
        )
    elif times.dated and part in TIME_OF_DAY:
        values = table.numbers(column)
        if part == "hour" and np.nanmax(values) > 24:  # Written as 1330.
            values = values // 100 + values % 100 / 60
        spans = pd.to_timedelta(values, part).round("us")
    else:
        raise UserError(f"--time: {column} is none of {', '.join(DATE_PARTS)}. Rename it.")
    stamps = pd.DatetimeIndex(times.values.view("datetime64[us]")) + spans
    return dataclasses.replace(times, values=_microseconds(stamps))


def _in_zone(times: Times, table: Table, timezone: str, keys: Sequence[str]) -> Times:
    try:
        zone = zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, OSError) as error:
        raise UserError(
            f"--timezone={timezone} is not a zone. Give one like Asia/Bangkok."
        ) from error
    instants = np.where(times.values == NO_TIME, NO_TIME, times.instants)
    stamps = pd.Series(instants.view("datetime64[us]"))
    if times.offsets is not None:
        local = stamps.dt.tz_localize("UTC").dt.tz_convert(zone)
    else:
        # When the clocks go back, a series has an hour twice: in summer time, then in winter time.
        same = stamps.groupby([stamps, *(table.labels(key)[0] for key in keys)])
        newest_first = np.sign(np.diff(instants[instants != NO_TIME])).sum() < 0
        summer = (same.cumcount(ascending=not newest_first) % 2 == 0).to_numpy()
        local = stamps.dt.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
        for row in np.flatnonzero(local.isna() & stamps.notna())[:1]:
            raise UserError(
                f"{table.name}, row {table.row_number(row)}: clocks in {timezone} skip "
                f"{stamps[row]}. Leave out --timezone if the file has no daylight saving."
            )
    return dataclasses.replace(_from_stamps(local), spelling=times.spelling, notes=times.notes)
