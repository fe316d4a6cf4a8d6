"""Tells which rows of a file a run has learned from.

Times alone cannot tell: another sensor has the same ones. The first target's values must agree too.
"""

import dataclasses

import numpy as np
from jaxtyping import Int

from seqjax.data.ragged import Ragged
from seqjax.tasks.forecast.data.panel import Grid

_SAME, _SOUGHT, _MOST_SHIFTS = 0.75, 12, 100


@dataclasses.dataclass(frozen=True)
class Seen:
    # Each series' first position, and its values as far as the model learned or was chosen on them.
    firsts: Int[np.ndarray, " series"]
    values: Ragged

    @classmethod
    def of(cls, grid: Grid, target: str, ends: np.ndarray) -> Seen:
        values = grid.numbers(target)[grid.before(ends)].astype(np.float32)
        return cls(grid.position(grid.starts), Ragged(values, ends))

    def steps_in_period(self, grid: Grid, index: np.ndarray) -> np.ndarray:
        """How many leading steps of each series end within the run's period.

        `index` is each series' place in the run, or -1.
        """
        starts = self.firsts[index] - grid.position(grid.starts)
        ends = (starts + self.values.lengths[index]).clip(0, grid.lengths)
        return np.where((index >= 0) & (starts < grid.lengths), ends, 0)

    def steps(self, grid: Grid, target: str, index: np.ndarray, may_shift: bool) -> np.ndarray:
        """How many leading steps of each series the run has learned from."""
        values, offsets = grid.numbers(target), self.values.offsets
        shifts, seen = grid.position(grid.starts) - self.firsts[index], np.zeros(len(index), int)
        for series in np.flatnonzero(index >= 0):
            old = self.values.values[offsets[index[series]] : offsets[index[series] + 1]]
            new, shift = values[grid.starts[series] :][: grid.lengths[series]], shifts[series]
            if may_shift and _agreement(old, new, shift) < 1:
                others = [*_shifts(old, new), *-_shifts(new, old)]
                shift = max([shift, *others], key=lambda s: _agreement(old, new, s))  # noqa: B023
            if _agreement(old, new, shift) >= _SAME:
                seen[series] = min(len(old) - shift, len(new))
        return seen


def _agreement(old: np.ndarray, new: np.ndarray, shift: int) -> float:
    """The share of alike values, if `new` starts `shift` steps after `old`."""
    old, new = old[max(shift, 0) :], new[max(-shift, 0) :]
    old, new = old[: len(new)], new[: len(old)]
    comparable = ~np.isnan(old + new)
    return _alike(old[comparable], new[comparable]).mean() if comparable.any() else len(old) > 0


def _shifts(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Where `part` may start in `whole`, going by its first values that vary."""
    skipped = int(np.argmax(part != part[:1])) if len(part) else 0
    sought = part[skipped : skipped + _SOUGHT]
    if len(sought) < _SOUGHT or len(np.unique(sought)) < 3:
        return np.zeros(0, int)
    places = np.arange(len(whole) - _SOUGHT + 1)
    for step in np.flatnonzero(~np.isnan(sought)):
        places = places[_alike(whole[places + step], sought[step : step + 1])]
    return places[:_MOST_SHIFTS] - skipped


def _alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether they are equal, or one is the other rounded."""
    difference, noise = abs(one - other), 1e-6 * abs(one)
    if (difference <= noise).all():
        return difference <= noise
    return difference <= noise + np.maximum(_last_digit(one), _last_digit(other)) / 2


def _last_digit(values: np.ndarray) -> np.ndarray:
    """What it is worth: 0.1 for 2.5, and 100 for 1,200."""
    worth = np.zeros(len(values))
    for power in 10.0 ** np.arange(-8, 9):
        is_multiple = abs(values - (values / power).round() * power) <= 1e-7 * abs(values)
        worth[is_multiple] = power
    return np.where(values == 0, np.minimum(worth.min(initial=1), 1), worth)
