"""What a run learned from its file, kept so that a new file is treated in the same way."""

import dataclasses
from pathlib import Path

import numpy as np

from seqjax.data.clock import Clock
from seqjax.data.tables import plain_label
from seqjax.files import read_json, replacing, write_json
from seqjax.forecast.columns import Category, Column, Number
from seqjax.forecast.panel import Grid
from seqjax.forecast.scales import Scale

FILES = ("fitted.json", "fitted.npz")
_PROBES = 16


@dataclasses.dataclass(frozen=True)
class Fitted:
    clock: Clock
    cycles: list[str]
    names: list[tuple[str, ...]]
    columns: list[Column]
    # For each series, some positions among the rows that the model learned from or was chosen
    # on, the last of those rows included, and the first target's values there.
    seen_at: np.ndarray
    seen_values: np.ndarray

    def save(self, folder: Path) -> None:
        arrays = {"seen_at": self.seen_at, "seen_values": self.seen_values}
        columns = []
        for index, column in enumerate(self.columns):
            columns.append({name: v for name, v in vars(column).items() if name != "scale"})
            if isinstance(column, Number):
                arrays |= {f"{index}.{name}": v for name, v in column.scale._asdict().items()}
        with replacing(folder / "fitted.npz") as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
        plain = {"clock": vars(self.clock), "cycles": self.cycles, "series": self.names}
        write_json(folder / "fitted.json", {**plain, "columns": columns})

    @classmethod
    def load(cls, folder: Path) -> "Fitted":
        plain = read_json(folder / "fitted.json")
        with np.load(folder / "fitted.npz") as arrays:
            columns: list[Column] = [
                Category(**column)
                if "levels" in column
                else Number(
                    **column, scale=Scale(*(arrays[f"{i}.{name}"] for name in Scale._fields))
                )
                for i, column in enumerate(plain["columns"])
            ]
            seen = arrays["seen_at"], arrays["seen_values"]
        names = [tuple(name) for name in plain["series"]]
        return cls(Clock(**plain["clock"]), plain["cycles"], names, columns, *seen)

    def index_of(self, names: list[tuple[str, ...]]) -> np.ndarray:
        """Each series' place among those of the run, or -1."""
        places = {name: place for place, name in enumerate(self.names)}
        plain = {_loosely(name): place for name, place in places.items()}
        return np.array([places[n] if n in places else plain.get(_loosely(n), -1) for n in names])

    def steps_in_period(self, grid: Grid, index: np.ndarray) -> np.ndarray:
        """How many leading steps of each series in another file end within the run's period."""
        steps = self._probed_steps(grid, index)
        overlaps = (index >= 0) & (steps[:, 0] < grid.lengths)
        return np.where(overlaps, (steps[:, -1] + 1).clip(0, grid.lengths), 0)

    def steps_seen(self, grid: Grid, index: np.ndarray) -> np.ndarray:
        """How many leading steps of each series in another file the run has learned from.

        Times alone cannot tell: another sensor has the same ones. The values must agree too.
        """
        steps = self._probed_steps(grid, index)
        inside = (steps >= 0) & (steps < grid.lengths[:, None])
        values = grid.numbers(self.columns[0].name)[
            np.where(inside, grid.starts[:, None] + steps, 0)
        ]
        comparable = inside & ~np.isnan(values + self.seen_values[index])
        agree = comparable & np.isclose(values, self.seen_values[index], rtol=1e-4, atol=0)
        is_same = agree.sum(axis=1) >= 0.75 * comparable.sum(axis=1)
        return self.steps_in_period(grid, index) * is_same

    def _probed_steps(self, grid: Grid, index: np.ndarray) -> np.ndarray:
        """Each series' probes, as steps from its start in this file."""
        return self.seen_at[index] - grid.position(grid.starts)[:, None]


def _loosely(name: tuple[str, ...]) -> tuple[str, ...]:
    """A spreadsheet, or pandas, makes 1 of 001."""
    return tuple(part.lstrip("0") if part.isdigit() else plain_label(part) for part in name)


def probe(grid: Grid, target: str, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`seen_at` and `seen_values` for a run that uses the first `ends` steps of each series."""
    steps = np.linspace(0, np.maximum(ends - 1, 0), _PROBES, axis=1).round().astype(int)
    rows = grid.starts[:, None] + steps
    return grid.position(rows), grid.numbers(target)[rows]
