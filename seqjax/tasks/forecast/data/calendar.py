"""Inputs that follow from the date: its place in the day, week and year, and public holidays."""

from collections.abc import Iterator

import numpy as np

from seqjax.base.errors import UserError
from seqjax.data.times.clock import DAY, HOUR, WEEK, YEAR, Clock
from seqjax.data.times.reading import Times

CYCLES = {"hour": HOUR, "day": DAY, "week": WEEK, "year": YEAR}
HOLIDAY_INPUTS = 7
_NEAR_DAYS = 7


def cycles_to_learn(clock: Clock, training_steps: int) -> list[str]:
    """Those that last a few steps, and that training sees at least twice."""
    span = clock.duration * training_steps * (clock.period / len(clock.open) if clock.open else 1)
    cycles = [name for name, size in CYCLES.items() if 3 * clock.duration < size <= span / 2]
    return cycles[-3:]


def calendar_features(times: Times, cycles: list[str]) -> Iterator[np.ndarray]:
    for name in cycles:
        angle = (times.values % CYCLES[name] * (2 * np.pi / CYCLES[name])).astype(np.float32)
        yield np.sin(angle)
        yield np.cos(angle)


def holiday_features(place: str, times: Times, clock: Clock) -> np.ndarray:
    """For each step, of its days: a holiday, one in a break of three days or more, the day before
    one, the day after, nearness to the next and to the last, and a weekend day that is worked."""
    if not times.dated:
        raise UserError("--holidays needs a column of dates. Name it with --time.")
    first = times.values // DAY
    if clock.unit == "month":
        months = first.astype("datetime64[D]").astype("datetime64[M]")
        months -= np.timedelta64((clock.step - 1) * clock.month_end, "M")
        following = months + np.timedelta64(clock.step, "M")
        first, end = (m.astype("datetime64[D]").astype(int) for m in (months, following))
    else:
        end = first + max(round(clock.duration / DAY), 1)
    days = np.arange(first.min() - _NEAR_DAYS, end.max() + _NEAR_DAYS)
    off, worked = _public_holidays(place, days.astype("datetime64[D]"))

    def near(direction: int) -> np.ndarray:
        weights = {direction * k: 1 - (k - 1) / _NEAR_DAYS for k in range(1, _NEAR_DAYS + 1)}
        return np.max([np.roll(off, k) * weight for k, weight in weights.items()], axis=0) * ~off

    breaks = np.cumsum(~off)
    is_long = off & (np.bincount(breaks, off)[breaks] >= 3)
    before, after = near(-1), near(1)
    daily = np.stack([off, is_long, before == 1, after == 1, before, after, worked], axis=1)
    sums = np.cumsum(np.pad(daily, ((1, 0), (0, 0))), axis=0)
    # The root keeps a month's count about as large as a day's.
    totals = (sums[end - days[0]] - sums[first - days[0]]) / np.sqrt(end - first)[:, None]
    return totals.astype(np.float32)


def _public_holidays(place: str, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import holidays

    country, _, region = place.upper().partition("-")
    years = np.unique(days.astype("datetime64[Y]").astype(int) + 1970).tolist()
    try:
        found = holidays.country_holidays(country, subdiv=region or None, years=years)
    except NotImplementedError as error:
        raise UserError(
            f"--holidays={place}: {error}. Give a country's code, such as TH, CN or US-CA."
        ) from error
    off, worked = (np.array(list(d), "datetime64[D]") for d in (found, found.weekend_workdays))
    return np.isin(days, off), np.isin(days, worked)
