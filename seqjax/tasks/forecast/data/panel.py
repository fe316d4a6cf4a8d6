"""Puts a table's rows in order, and lays its series end to end on a regular grid of steps."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.base.settings import spell
from seqjax.base.terminal import count
from seqjax.data.tables.table import Table, merge_spellings, plain_label
from seqjax.data.times.clock import Clock, infer_clock
from seqjax.data.times.reading import NO_TIME, Times
from seqjax.tasks.forecast.config import ForecastConfig, parse_every, parse_fill

# A grid this many times larger than its rows comes from a mistyped time, or the wrong column.
_MOST_STEPS_A_ROW = 20
_FOR_A_LOG = (
    "For a log of events, give --every and --aggregate, as in --every=1D --aggregate=sum --fill=0."
)
_DIGITS = re.compile(r"\d+")


@dataclasses.dataclass(frozen=True)
class Grid:
    """Each series runs from its first target value to its last, and then some steps further."""

    table: Table
    clock: Clock
    names: list[tuple[str, ...]]
    starts: np.ndarray
    lengths: np.ndarray
    # For each step: its series, its row in the table (-1 if it has none), and its time.
    series: np.ndarray
    rows: np.ndarray
    times: Times
    # What each of these columns holds in a step without a row.
    fills: dict[str, float]

    @property
    def recorded(self) -> np.ndarray:
        return (self.rows >= 0) | bool(self.fills)

    def numbers(self, column: str, notes: list[str] | None = None) -> np.ndarray:
        absent: Any = np.nan
        if column in self.fills:
            absent = np.where(self.before(self.lengths), self.fills[column], np.nan)
        return np.where(self.rows >= 0, self.table.numbers(column, notes)[self.rows], absent)

    def labels(self, column: str) -> tuple[np.ndarray, pd.Index]:
        """Each step's code, or -1, and the texts in their plain spelling."""
        codes, texts = merge_spellings(*self.table.labels(column))
        return np.where(self.rows >= 0, codes[self.rows], -1), texts.map(plain_label)

    def before(self, ends: np.ndarray) -> np.ndarray:
        """Marks the first `ends[s]` steps of each series s."""
        return np.arange(len(self.rows)) < (self.starts + ends)[self.series]

    def latest(self, present: np.ndarray) -> np.ndarray:
        """For each step, the last present step at or before it; failing that, its series' first."""
        marks = np.where(present, np.arange(len(present)), 0)
        marks[self.starts] = self.starts
        return np.maximum.accumulate(marks)

    def ever(self, marked: np.ndarray) -> np.ndarray:
        """For each step, whether it or an earlier one of its series is marked."""
        return marked[self.latest(marked)]

    def position(self, steps: np.ndarray) -> np.ndarray:
        """The steps' numbers from a zero that is the same in every file."""
        first = np.floor(self.clock.position(self.times.take(self.starts)) + 0.5).astype(np.int64)
        return steps + (first - self.starts)[self.series[steps]]


@dataclasses.dataclass(frozen=True)
class Panel:
    """The rows in use, in order of series and time."""

    table: Table
    clock: Clock
    names: list[tuple[str, ...]]
    lengths: np.ndarray
    series: np.ndarray
    rows: np.ndarray
    steps: np.ndarray
    times: Times
    fills: dict[str, float] = dataclasses.field(default_factory=dict)

    def filled(self, targets: Sequence[str], value: float, notes: list[str]) -> Panel:
        """A step without a row has this value. So each series goes on to where the last ends."""
        firsts = self.clock.position(self.times.take(np.flatnonzero(self.steps == 0)))
        lengths = np.round((firsts + self.lengths).max() - firsts).astype(np.int64)
        absent = int(lengths.sum() - (self.steps < lengths[self.series]).sum())
        notes += [f"{count(absent, 'step')} without a row filled with {value:g}"] if absent else []
        return dataclasses.replace(self, lengths=lengths, fills=dict.fromkeys(targets, value))

    def grid(self, ahead: int = 0) -> Grid:
        sizes = self.lengths + ahead
        starts = np.cumsum(sizes) - sizes
        inside = np.flatnonzero(self.steps < sizes[self.series])
        places = starts[self.series[inside]] + self.steps[inside]
        entries = np.full(sizes.sum(), -1)
        entries[places] = inside
        # A step without a row takes its time from the last step that has one.
        steps = np.arange(len(entries))
        anchor = np.maximum.accumulate(np.where(entries >= 0, steps, 0))
        entry = entries[anchor]
        times = self.clock.advance(self.times.take(entry), steps - anchor)
        series = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        rows = np.where(entries >= 0, self.rows[entry], -1).astype(np.int32)
        layout = self.names, starts, self.lengths, series, rows, times
        return Grid(self.table, self.clock, *layout, self.fills)


def arrange(
    table: Table,
    times: Times | None,
    config: ForecastConfig,
    compared: Sequence[str],
    clock: Clock | None,
    notes: list[str],
) -> Panel:
    """Sorts the rows and gives each its step. Rows of one time must agree in `compared`."""
    keys, targets, fill = config.series, config.target, parse_fill(config.fill)
    labels = [table.labels(key) for key in keys]
    series, names = _series_of(labels, len(table.frame))
    plain = [merge_spellings(*label) for label in labels]
    # Names that differ only in spelling are one series, unless both have a row at one time.
    if times and any(len(a[1]) < len(b[1]) for a, b in zip(plain, labels, strict=True)):
        merged, fewer = _series_of(plain, len(table.frame))
        if len(fewer) < len(names) and _pairs(merged, times) == _pairs(series, times):
            spellings = count(len(names) - len(fewer), "other spelling")
            notes.append(f"{spellings} of series names merged")
            series, names = merged, fewer
    if times is None:
        times = Times(pd.Series(series).groupby(series).cumcount().to_numpy() + 1, dated=False)
        if empty := table.row_number(-1) - table.row_number(0) + 1 - len(series):
            notes.append(f"{count(empty, 'empty row')} skipped, and not counted as steps")
    measured = np.any([~np.isnan(table.numbers(target)) for target in targets], axis=0)
    rows = np.flatnonzero((times.values != NO_TIME) & (series >= 0))
    if len(rows) < len(series):
        lacking = "time or series" if keys else "time"
        notes.append(f"{count(len(series) - len(rows), 'row')} without a {lacking} left out")
    instants = times.instants
    rows = rows[np.lexsort((instants[rows], series[rows]))]
    rows = _without_repeats(table, rows, series, times, compared, keys, targets, notes)
    # A series starts at its first measured target.
    rows = rows[np.maximum.accumulate(np.where(measured, series, -1)[rows]) == series[rows]]
    if not len(rows):
        raise UserError(f"{table.name} has no values of {listing(targets)}.")
    series, used = pd.factorize(series[rows])
    if len(used) < len(names):
        notes.append(f"{len(names) - len(used):,} series without target values left out")
    times, same = times.take(rows), np.diff(series) == 0
    if config.every:
        clock = Clock(*parse_every(config.every))
    else:
        found = infer_clock(times, same, config.opening_times is not False and math.isnan(fill))
        clock = _agreed(clock, found, table, int(same.sum()))
    steps = _steps(clock.position(times), series)

    crowded = np.append(False, same & (np.diff(steps) == 0))
    if crowded.mean() > 0.02:
        why = "since the run has no steps at other times" if clock.open else "as many rows do"
        _refuse(table, rows, int(crowded.argmax()), f"lie within one step ({clock}), {why}")
    if crowded.any():
        notes.append(
            f"{count(int(crowded.sum()), 'row')} within the step of the row before left out"
        )
        rows, series, steps = rows[~crowded], series[~crowded], steps[~crowded]
        times = times.take(~crowded)
    lengths = np.zeros(len(used), np.int64)
    np.maximum.at(lengths, series, np.where(measured[rows], steps + 1, 1))
    # An item may sell once a year, but most steps have a sale of some item.
    is_log = not np.isnan(fill) or config.every
    steps_to_rows = (lengths.max(), len(np.unique(steps))) if is_log else (lengths.sum(), len(rows))
    if steps_to_rows[0] > _MOST_STEPS_A_ROW * steps_to_rows[1]:
        gaps = np.diff(steps)
        _refuse(table, rows, int(gaps.argmax()) + 1, f"lie {gaps.max():,} steps apart ({clock})")
    after = int((steps >= lengths[series]).sum())
    if after:
        notes.append(f"{count(after, 'row')} after the last target, where the forecast begins")
    panel = Panel(table, clock, [names[code] for code in used], lengths, series, rows, steps, times)
    if not np.isnan(fill):
        return panel.filled(targets, fill, notes)
    if absent := int(lengths.sum()) - (len(rows) - after):
        notes.append(f"{count(absent, 'step')} without a row")
    return panel


def _pairs(series: np.ndarray, times: Times) -> int:
    return len(pd.DataFrame({"series": series, "time": times.instants}).drop_duplicates())


def _series_of(
    columns: list[tuple[np.ndarray, pd.Index]], rows: int
) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's series, numbered in the natural order of their names, or -1."""
    if not columns:
        return np.zeros(rows, np.int32), [()]
    codes = pd.DataFrame({index: codes for index, (codes, _) in enumerate(columns)})
    groups = codes.groupby(list(codes), sort=False).ngroup().to_numpy()
    firsts = codes.drop_duplicates().to_numpy()
    parts = (texts.to_numpy()[firsts[:, index]] for index, (_, texts) in enumerate(columns))
    spelled = list(zip(*parts, strict=True)) if all(len(texts) for _, texts in columns) else []
    names = {group: spelled[group] for group in np.flatnonzero(firsts.min(1) >= 0).tolist()}
    order = sorted(names, key=lambda group: (*map(_natural, names[group]), names[group]))
    numbers = np.full(len(firsts), -1, np.int32)
    numbers[order] = np.arange(len(order))
    return numbers[groups], [names[group] for group in order]


def _natural(text: str) -> str:
    return text.zfill(20) if text.isdigit() else _DIGITS.sub(lambda found: found[0].zfill(20), text)


def _without_repeats(
    table: Table,
    rows: np.ndarray,
    series: np.ndarray,
    times: Times,
    compared: Sequence[str],
    keys: Sequence[str],
    targets: Sequence[str],
    notes: list[str],
) -> np.ndarray:
    repeats = np.append(False, (np.diff(series[rows]) == 0) & (np.diff(times.instants[rows]) == 0))
    if not repeats.any():
        return rows
    later, earlier = rows[repeats], rows[np.flatnonzero(repeats) - 1]
    codes = {column: pd.factorize(table.frame[column])[0] for column in compared}
    differ = {column: code[later] != code[earlier] for column, code in codes.items()}
    conflicts = np.any(list(differ.values()), axis=0)
    if not conflicts.any():
        notes.append(f"{count(len(later), 'repeated row')} dropped")
        return rows[~repeats]
    at = int(conflicts.argmax())
    time = times.take(later[at : at + 1]).shown()[0]
    advice = "Correct or remove one of them."
    if conflicts.mean() * len(later) > 0.2 * len(rows):
        advice = _on_repeats(table, rows, series, times, codes, keys, targets)
    elif times.dated and times.offsets is None and time.hour < 4:
        advice += " If the clocks went back that night, give --timezone, such as Europe/Berlin."
    pair = f"{table.row_number(earlier[at])} and {table.row_number(later[at])}"
    columns = listing((column for column in compared if differ[column][at]), 3)
    raise UserError(
        f"{table.name}: rows {pair} have the same time ({time}) but differ in {columns}. {advice} "
        + _FOR_A_LOG
    )


def _on_repeats(
    table: Table,
    rows: np.ndarray,
    series: np.ndarray,
    times: Times,
    codes: dict[str, np.ndarray],
    keys: Sequence[str],
    targets: Sequence[str],
) -> str:
    """Names a column that would tell the rows of one time apart, if one does."""
    places = pd.DataFrame({"series": series[rows], "time": times.instants[rows]})
    few = [c for c in codes if c not in targets and codes[c].max() < len(rows) / 4]
    for column in sorted(few, key=lambda c: (table.is_numeric(c), codes[c].max())):
        if places.assign(other=codes[column][rows]).duplicated().mean() < 0.02:
            as_series = f"If {column} names the series, give --series={spell([*keys, column])}."
            return f"{as_series} If it is a part of the time, add it to --time."
    return (
        "Each series takes one row for each time. Name the series with --series and all parts of "
        "the time with --time."
    )


def _agreed(trained: Clock | None, found: Clock, table: Table, gaps: int) -> Clock:
    if trained and gaps >= 2 and (trained.step, trained.duration) != (found.step, found.duration):
        raise UserError(
            f"{table.name} has a row {found}, but the run learned from a row {trained}."
        )
    return trained or found


def _steps(positions: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Whole steps from each series' start.

    A clock that jitters is rounded to one grid. One that slips has no such grid, and two rows
    would meet in a step: then each gap is rounded by itself.
    """
    first = np.flatnonzero(np.diff(series, prepend=-1))[series]
    elapsed = positions - positions[first]
    if not (elapsed % 1).any():
        return elapsed.astype(np.int64)
    turns = 2 * np.pi * elapsed
    phase = np.arctan2(np.bincount(series, np.sin(turns)), np.bincount(series, np.cos(turns)))
    centred = elapsed - phase[series] / (2 * np.pi)
    steps = np.floor(centred + 0.5)
    if abs(centred - steps).max() > 0.4 or (np.diff(steps) == 0)[np.diff(series) == 0].any():
        steps = np.cumsum(np.floor(np.diff(elapsed, prepend=0) + 0.5))
    return (steps - steps[first]).astype(np.int64)


def _refuse(table: Table, rows: np.ndarray, at: int, fault: str) -> NoReturn:
    raise UserError(
        f"{table.name}: rows {table.row_number(rows[at - 1])} and {table.row_number(rows[at])} "
        f"{fault}. Correct the times, or give --time=none to take each row as a step. " + _FOR_A_LOG
    )
