"""The frequency of a table: what one step is, and which time lies some steps on."""

import dataclasses
from typing import Literal

import numpy as np
import pandas as pd

from seqjax.data.times.reading import MINUTE, Times

SECOND, HOUR, DAY = MINUTE // 60, 60 * MINUTE, 24 * 60 * MINUTE
WEEK, YEAR = 7 * DAY, round(365.2425 * DAY)
_NAMES = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


@dataclasses.dataclass(frozen=True)
class Clock:
    """A step is `step` units. Days and longer follow the wall clock, shorter ones real time."""

    unit: Literal["count", "microsecond", "day", "half month", "month"]
    step: int = 1
    month_end: bool = False
    first_weekday: bool = False
    # Of half months: their two days, counted from 0. A short month takes its last.
    first_day: int = 0
    second_day: int = 0
    # Of a place that is shut at fixed times: the steps in a week or a day, and those that are open.
    period: int = 0
    open: tuple[int, ...] = ()

    @property
    def duration(self) -> float:
        """About how many microseconds a step lasts, or 0 if it is only counted."""
        sizes = {"microsecond": 1, "day": DAY, "half month": YEAR / 24, "month": YEAR / 12}
        return sizes.get(self.unit, 0) * self.step

    @property
    def has_opening_times(self) -> bool:
        """Other than Monday to Friday."""
        return bool(self.open) and (self.unit, self.open) != ("day", (0, 1, 4, 5, 6))

    def __str__(self) -> str:
        number, unit = self.step, str(self.unit).replace("count", "step")
        if self.unit == "month":
            number, unit = {3: (1, "quarter"), 12: (1, "year")}.get(number, (number, "month"))
            unit += " end" * self.month_end
        elif self.unit in ("microsecond", "day"):
            whole = [(name, size) for name, size in _NAMES.items() if self.duration % size == 0]
            unit, size = whole[0] if whole else ("microsecond", 1)
            number = int(self.duration // size)
        every = f"every {unit}" if number == 1 else f"every {number} {unit}s"
        span = "week" if self.period * self.duration == WEEK else "day"
        return f"{every}, {len(self.open)} times a {span}" if self.open else every

    def position(self, times: Times) -> np.ndarray:
        """Each time as a number of steps from a fixed zero. It need not be whole."""
        if self.unit == "month":
            return _months(times.values) / self.step
        if self.unit == "half month":
            return 2.0 * _months(times.values) + (_days_of_month(times.values) > self.first_day)
        if self.open:
            periods, steps = np.divmod(times.values // int(self.duration), self.period)
            return periods * len(self.open) + np.searchsorted(self.open, steps, "right") - 1.0
        return (
            times.values / (DAY * self.step) if self.unit == "day" else times.instants / self.step
        )

    def advance(self, times: Times, steps: np.ndarray) -> Times:
        values, units = times.values, steps * self.step
        if self.unit == "month":
            month = _months(values)
            last_day = _start_of(month + units + 1) - DAY + values % DAY
            same_day = _start_of(month + units) + values - _start_of(month)
            moved = last_day if self.month_end else np.minimum(same_day, last_day)
            if self.first_weekday:
                moved = _first_weekdays(month + units) + values % DAY
        elif self.unit == "half month":
            month, half = np.divmod(self.position(times).astype(np.int64) + units, 2)
            day = _start_of(month) + DAY * np.where(half, self.second_day, self.first_day)
            moved = np.minimum(day, _start_of(month + 1) - DAY) + values % DAY
        elif self.open:
            periods, places = np.divmod(self.position(times).astype(int) + steps, len(self.open))
            size = int(self.duration)
            moved = (periods * self.period + np.take(self.open, places)) * size + values % size
        else:
            moved = values + units * (DAY if self.unit == "day" else 1)
        return dataclasses.replace(times, values=np.where(steps == 0, values, moved))

    def shown(self, times: Times, rows: np.ndarray, timezone: str) -> pd.Index:
        """Days that all start at one time on the wall go on doing so when the clocks change."""
        by_wall = self.open or self.duration >= DAY and np.ptp(times.values % DAY) == 0
        return times.take(rows).shown(timezone, bool(by_wall))


def infer_clock(times: Times, same_series: np.ndarray, opening_times: bool = True) -> Clock:
    """From times in order. `same_series` says which neighbouring pairs belong together."""
    values, gaps = times.values, np.diff(times.instants)
    pairs = same_series & (gaps > 0)
    gaps = gaps[pairs]
    if not len(gaps):
        return Clock("day" if times.dated else "count")
    if not times.dated:
        return Clock("count", _step_of(gaps))
    step, days = _step_of(gaps), np.diff(values // DAY)[pairs]
    if 13 * DAY <= np.median(gaps) <= 18 * DAY and len(gaps) > 2:
        dates, is_last = _days_of_month(values), _days_of_month(values + DAY) == 0
        if (np.isin(dates, (dates.min(), dates.max())) | is_last).all():
            return Clock("half month", first_day=int(dates.min()), second_day=int(dates.max()))
    # Months differ in length. Every four weeks, or every thirty days, does not.
    if np.median(days) > 26 and (len(days) <= 5 or np.gcd.reduce(days) <= 7):
        months = np.diff(_months(values))[pairs]
        if np.mean(months > 0) > 0.98:
            how = _on_month_ends(values), _on_first_weekdays(values)
            return Clock("month", _step_of(months[months > 0]), *how)
    if days.all() and (step % DAY == 0 or np.mean(gaps % step == 0) < 0.5):
        # Dates are exact, except that a holiday may move a row by a day.
        usual = _step_of(days)
        is_near = usual >= 7 and np.mean(abs(days - usual) <= 2) > 0.9
        is_regular = is_near or usual >= 3 and np.mean(days % usual == 0) > 0.7
        clock = Clock("day", usual if is_regular else int(np.gcd.reduce(days)))
    else:
        clock = Clock("microsecond", step) if step % DAY else Clock("day", step // DAY)
    # Readings at 07:00, 14:00 and 21:00 lie on a finer grid than their commonest gap.
    finer = Clock("microsecond", int(np.gcd.reduce(gaps)))
    is_finer = clock.unit == finer.unit and len(np.unique(gaps)) <= 4
    for tried in (finer, clock) if is_finer else (clock,):
        found = _with_opening_times(tried, values, len(gaps) * tried.duration / gaps.sum())
        if found.open and (opening_times or not found.has_opening_times):
            return found
    return clock


def _step_of(gaps: np.ndarray) -> int:
    """The shortest gap if it divides the others. Else the commonest; or, if the clock jitters,
    the roundest duration near the middle one."""
    sizes, counts = np.unique_counts(gaps)
    if counts[sizes.argmin()] > 0.02 * len(gaps) and not (sizes % sizes.min()).any():
        return int(sizes.min())
    middle = np.median(gaps)
    near = gaps[abs(gaps - middle) < middle / 2]
    if counts.max() <= len(gaps) / 2 and len(near):
        for size in (DAY, HOUR, 5 * MINUTE, MINUTE, 5 * SECOND, SECOND, SECOND // 100):
            if abs(round(near.mean() / size) * size - near.mean()) < 0.03 * near.mean():
                return round(near.mean() / size) * size
    return int(sizes[counts.argmax()])


def _with_opening_times(clock: Clock, values: np.ndarray, filled: float) -> Clock:
    """Times of the week or the day that never occur are not steps, unless that may be chance.

    `filled` is the share of all steps that have a row.
    """
    size = int(clock.duration)
    if size < MINUTE or clock.unit == "microsecond" and np.ptp(values % size):
        return clock
    for period in (span // size for span in (WEEK, DAY) if span % size == 0):
        steps = np.flatnonzero(np.bincount(values // size % period))
        periods = np.ptp(values) // (period * size)
        absent = max(1 - filled * period / len(steps), 1 / len(values))
        if len(steps) < period and periods >= 2 and period * absent**periods < 0.01:
            return dataclasses.replace(clock, period=period, open=tuple(steps.tolist()))
    return clock


def _on_month_ends(values: np.ndarray) -> bool:
    """On the last day or the last working day, rather than always on the 28th, say."""
    month = _months(values)
    days_left = (_start_of(month + 1) - 1 - values) // DAY
    same_day = np.ptp(_days_of_month(values)) == 0
    return bool(days_left.max() == 0 or days_left.max() < 4 and not same_day)


def _on_first_weekdays(values: np.ndarray) -> bool:
    """Or a day or two later, after a holiday."""
    days = _days_of_month(values)
    on_weekdays = np.is_busday((values // DAY).astype("datetime64[D]")).all()
    return bool(days.min() == 0 < days.max() < 5 and on_weekdays)


def _first_weekdays(months: np.ndarray) -> np.ndarray:
    return np.busday_offset(months.astype("datetime64[M]"), 0, "forward").astype(np.int64) * DAY


def _days_of_month(values: np.ndarray) -> np.ndarray:
    return (values - _start_of(_months(values))) // DAY


def _months(values: np.ndarray) -> np.ndarray:
    return values.view("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _start_of(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[us]").view(np.int64)
