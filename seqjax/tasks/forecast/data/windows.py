"""Windows over one resident array. A window is only its origin: the row of its last input."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from seqjax.base.errors import UserError
from seqjax.base.settings import spell
from seqjax.tasks.forecast.config import parse_split


class Resident(NamedTuple):
    """All series end to end, scaled, with gaps filled from the past."""

    values: Float[Any, "row past+known"]
    # What training may learn from.
    observed: Bool[Any, "row past"]
    series: Int[Any, " row"]
    starts: Int[Any, " series"]
    # After scaling: each column's usual step-to-step change, and where its zero lies.
    units: Float[Any, "series past"]
    zeros: Float[Any, "series past"]
    # Each series' scale, over the mean of all.
    sizes: Float[Any, "series past"]


class Window(NamedTuple):
    """All that may be known at the origin."""

    past: Float[Array, "batch lookback past"]
    known: Float[Array, "batch lookback+horizon known"]
    # False before the series starts. Such rows repeat its first.
    real: Bool[Array, "batch lookback"]
    unit: Float[Array, "batch past"]
    zero: Float[Array, "batch past"]
    size: Float[Array, "batch past"]

    def separated(self) -> Window:
        """Each column as a window of its own."""
        shared = (part.repeat(self.past.shape[-1], axis=0) for part in (self.known, self.real))
        scales = (part.reshape(-1, 1) for part in (self.unit, self.zero, self.size))
        return Window(separate_targets(self.past), *shared, *scales)


class Answers(NamedTuple):
    """What only training may see."""

    values: Float[Array, "batch lookback+horizon past"]
    observed: Bool[Array, "batch lookback+horizon past"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Geometry:
    """The sizes of a window.

    Columns stand in this order: targets, other numbers, categories (together, `past`), then
    holidays and columns known in advance (`future`), numbers that are fixed for a series, and the
    calendar (together, `known`).
    """

    lookback: int
    horizon: int
    rate: int = 1
    last_step_only: bool = False
    targets: int = 1
    numeric: int = 1
    past: int = 1
    future: int = 0
    known: int = 0
    padded: bool = False

    @property
    def span(self) -> int:
        """Rows from the first input to the origin, both included."""
        return (self.lookback - 1) * self.rate + 1

    @property
    def least_history(self) -> int:
        """The rows that a window needs."""
        return 1 if self.padded else self.span

    @property
    def reach(self) -> int:
        return self.horizon * self.rate

    @property
    def steps(self) -> np.ndarray:
        """The steps after the origin that are forecast, counted from 1."""
        return np.arange(self.horizon if self.last_step_only else 1, self.horizon + 1)

    @property
    def answers(self) -> int:
        return len(self.steps) * self.targets

    def target_rows(self, origins: Any) -> Any:
        return origins[:, None] + self.steps[None] * self.rate

    def rows(self, origins: Any) -> Any:
        return origins[:, None] + np.arange(1 - self.lookback, self.horizon + 1)[None] * self.rate

    def cut(self, data: Resident, origins: Any) -> Window:
        """On the host or on a device, wherever `data` is."""
        rows, series = self.rows(origins), data.series[origins]
        starts = data.starts[series, None]
        values = data.values.take(rows.clip(starts), axis=0, mode="clip")
        past, known = values[:, : self.lookback, : self.past], values[..., self.past :]
        real = rows[:, : self.lookback] >= starts
        return Window(past, known, real, data.units[series], data.zeros[series], data.sizes[series])


def gather(data: tuple[Geometry, Resident], origins: Array) -> tuple[Window, Answers]:
    """A training batch, cut on the device. An origin of -1 is padding, and has nothing observed."""
    geometry, resident = data
    rows, starts = geometry.rows(origins.clip(0)), resident.starts[resident.series[origins.clip(0)]]
    inside = rows.clip(starts[:, None])
    values = resident.values.take(inside, axis=0, mode="clip")[..., : geometry.past]
    is_real = (origins >= 0)[:, None] & (rows == inside)
    observed = resident.observed.take(inside, axis=0, mode="clip") & is_real[..., None]
    return geometry.cut(resident, origins.clip(0)), Answers(values, observed)


def separate_targets(array: Any) -> Any:
    """[batch, time, column] as [batch * column, time, 1]."""
    return array.swapaxes(1, 2).reshape(-1, array.shape[1], 1)


def split_bounds(
    split: tuple[str, ...], lengths: np.ndarray, least: int = 0
) -> Int[np.ndarray, "4 series"]:
    """Where each series' three parts begin, and where the last ends.

    A fraction grows to the `least` rows that can be scored. If a series cannot spare them, it has
    no validation part, and then no test part.
    """
    parts = parse_split(split)
    given = sum(part or 0 for part in parts)
    if not all(isinstance(part, int | None) for part in parts):
        shares = np.cumsum([0, *(1 - given if part is None else part for part in parts)])
        bounds = np.floor(np.outer(shares / shares[-1], lengths) + 1e-6).astype(np.int64)
        for part, size in zip((2, 1), np.diff(bounds, axis=0)[:0:-1], strict=True):
            start = bounds[part + 1] - np.maximum(size, least)
            bounds[part] = np.where(start >= 2 * bool(least), start, bounds[part + 1])
        return bounds
    if None not in parts and given == 100 < lengths.max():
        raise UserError(
            f"--split={spell(split)} counts rows. For percentages, write 0.7,0.15,0.15."
        )
    if given > lengths.max():
        raise UserError(
            f"--split={spell(split)} needs {given:,} rows, but there are {lengths.max():,}."
        )
    sizes = [lengths - given if part is None else np.full(len(lengths), part) for part in parts]
    return np.maximum.accumulate(np.cumsum([0 * lengths, *sizes], axis=0).clip(0, lengths))


def fold_bounds(bounds: np.ndarray, folds: int, fold: int, least: int) -> np.ndarray:
    """Rolling origins. A fold's test part ends where the next one's validation part begins, so no
    row is both ranked on and tested. The parts shrink until all folds fit in 60% of a series."""
    sizes, end = np.diff(bounds, axis=0)[1:], bounds[3]
    shrunk = sizes * np.minimum(0.6 * end / np.maximum(folds * sizes.sum(0), 1), 1)
    valid, test = np.maximum(shrunk.astype(int), np.minimum(sizes, least))
    end = end - (folds - fold) * (valid + test)
    found = np.stack([0 * end, end - test - valid, end - test, end])
    # A series that starts too late for this fold has only training rows in it.
    return np.where(found[1] >= 2, found, [0 * end, *[end.clip(0)] * 3])


def origins_between(
    geometry: Geometry, starts: np.ndarray, first: np.ndarray, end: np.ndarray, useful: np.ndarray
) -> Int[np.ndarray, " window"]:
    """Origins whose whole horizon is in steps [first, end) of their series, with a `useful`
    row. The lookback may reach before `first`, and with padding out of the series."""
    lowest = np.maximum(first - geometry.rate, geometry.least_history - 1)
    counts = np.maximum(end - geometry.reach - lowest, 0)
    origins = np.arange(counts.sum()) + np.repeat(
        starts + lowest - np.cumsum(counts) + counts, counts
    )
    kept = np.zeros(len(origins), bool)
    for step in geometry.steps:
        kept |= useful[origins + step * geometry.rate]
        if kept.all():
            break
    return origins[kept].astype(np.int32)


def thinned(origins: np.ndarray, most: int) -> np.ndarray:
    """A fixed random sample of the origins. Even spacing could lock onto a season."""
    if len(origins) <= most:
        return origins
    return np.sort(np.random.default_rng(0).choice(origins, most, replace=False))
