"""The frequency of a table: what one step is, and which time lies some steps on."""

import dataclasses
from typing import Literal

import numpy as np
import pandas as pd

from seqjax.data.times import MINUTE, Times

SECOND, HOUR, DAY = MINUTE // 60, 60 * MINUTE, 24 * 60 * MINUTE
WEEK, YEAR = 7 * DAY, round(365.2425 * DAY)
_NAMES = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


@dataclasses.dataclass(frozen=True)
class Clock:
    """A step is `step` units. Days and longer follow the wall clock, shorter ones real time."""

    unit: Literal["count", "microsecond", "day", "business day", "half month", "month"]
    step: int = 1
    month_end: bool = False
    first_weekday: bool = False
    # Of half months: their two days, counted from 0. A short month takes its last.
    first_day: int = 0
    second_day: int = 0

    @property
    def duration(self) -> float:
        """About how many microseconds a step lasts, or 0 if it is only counted."""
        sizes = {
            "count": 0,
            "microsecond": 1,
            "day": DAY,
            "business day": WEEK / 5,
            "half month": YEAR / 24,
            "month": YEAR / 12,
        }
        return sizes[self.unit] * self.step

    def __str__(self) -> str:
        number, unit = self.step, str(self.unit).replace("count", "step")
        if self.unit == "month":
            number, unit = {3: (1, "quarter"), 12: (1, "year")}.get(number, (number, "month"))
            unit += " end" * self.month_end
        elif self.unit in ("microsecond", "day"):
            whole = [(name, size) for name, size in _NAMES.items() if self.duration % size == 0]
            unit, size = whole[0] if whole else ("microsecond", 1)
            number = int(self.duration // size)
        return f"every {unit}" if number == 1 else f"every {number} {unit}s"

    def position(self, times: Times) -> np.ndarray:
        """Each time as a number of steps from a fixed zero. It need not be whole."""
        if self.unit == "month":
            return _months(times.values) / self.step
        if self.unit == "half month":
            return 2.0 * _months(times.values) + (_days_of_month(times.values) > self.first_day)
        if self.unit == "business day":
            days = (times.values // DAY).astype("datetime64[D]")
            return np.busday_count(np.datetime64(0, "D"), days).astype(np.float64)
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
                moved = _weekdays_on(_start_of(month + units), 0) + values % DAY
        elif self.unit == "half month":
            month, half = np.divmod(self.position(times).astype(np.int64) + units, 2)
            day = _start_of(month) + DAY * np.where(half, self.second_day, self.first_day)
            moved = np.minimum(day, _start_of(month + 1) - DAY) + values % DAY
        elif self.unit == "business day":
            moved = _weekdays_on(values, units) + values % DAY
        else:
            moved = values + units * (DAY if self.unit == "day" else 1)
        return dataclasses.replace(times, values=np.where(steps == 0, values, moved))

    def shown(self, times: Times, rows: np.ndarray, timezone: str) -> pd.Index:
        """Days that all start at one time on the wall go on doing so when the clocks change."""
        by_wall = self.duration >= DAY and np.ptp(times.values % DAY) == 0
        return times.take(rows).shown(timezone, bool(by_wall))


def infer_clock(times: Times, same_series: np.ndarray) -> Clock:
    """From times in order. `same_series` says which neighbouring pairs belong together."""
    gaps = np.diff(times.instants)[same_series]
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return Clock("day" if times.dated else "count")
    step = _usual(gaps, times.dated)
    if not times.dated:
        return Clock("count", step)
    if 13 * DAY <= step <= 18 * DAY and len(gaps) > 2:
        days, is_last = _days_of_month(times.values), _days_of_month(times.values + DAY) == 0
        if (np.isin(days, (days.min(), days.max())) | is_last).all():
            return Clock("half month", first_day=int(days.min()), second_day=int(days.max()))
    months = round(step / (YEAR / 12))
    # Months differ in length. Every four weeks, or every thirty days, does not.
    constant = len(gaps) > 5 and np.mean(gaps == step) > 0.9
    if months and abs(step - months * YEAR / 12) < 4 * DAY and not constant:
        return Clock(
            "month", months, _on_month_ends(times.values), _on_first_weekdays(times.values)
        )
    if step % DAY:
        return Clock("microsecond", step)
    if step == DAY and _on_weekdays(times.values) and gaps.max() > 2 * DAY:
        return Clock("business day")
    return Clock("day", step // DAY)


def _usual(gaps: np.ndarray, dated: bool) -> int:
    """The commonest gap; or, if the clock jitters, the roundest duration near the middle one."""
    counts = pd.Series(gaps).value_counts()
    commonest = int(counts.index[counts == counts.max()].min())
    if not dated or counts.max() > 0.5 * len(gaps):
        return commonest
    middle = float(np.median(gaps))
    near = gaps[abs(gaps - middle) < middle / 2]
    if not len(near):
        return commonest
    middle = float(near.mean()) if len(gaps) > 2 else middle
    for size in (DAY, HOUR, 5 * MINUTE, MINUTE, 5 * SECOND, SECOND, SECOND // 100):
        if abs(round(middle / size) * size - middle) < 0.03 * middle:
            return round(middle / size) * size
    return commonest


def _on_month_ends(values: np.ndarray) -> bool:
    """On the last day or the last working day, rather than always on the 28th, say."""
    month = _months(values)
    days_left = (_start_of(month + 1) - 1 - values) // DAY
    same_day = np.ptp(_days_of_month(values)) == 0
    return bool(days_left.max() == 0 or days_left.max() < 4 and not same_day)


def _on_first_weekdays(values: np.ndarray) -> bool:
    """Or a day or two later, after a holiday."""
    days = _days_of_month(values)
    return bool(days.min() == 0 < days.max() < 5) and _on_weekdays(values)


def _on_weekdays(values: np.ndarray) -> bool:
    return bool(((values // DAY + 3) % 7).max() < 5)


def _weekdays_on(values: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """The start of the day that many weekdays later. A weekend counts as the next Monday."""
    days = np.busday_offset((values // DAY).astype("datetime64[D]"), count, "forward")
    return days.astype(np.int64) * DAY


def _days_of_month(values: np.ndarray) -> np.ndarray:
    return (values - _start_of(_months(values))) // DAY


def _months(values: np.ndarray) -> np.ndarray:
    return values.view("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _start_of(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[us]").view(np.int64)
