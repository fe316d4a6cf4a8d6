"""What a run learned from its file, kept so that a new file is treated in the same way."""

import dataclasses
from pathlib import Path

import numpy as np

from seqjax.base import migration
from seqjax.base.files import read_json, replacing, write_json
from seqjax.data.ragged import Ragged
from seqjax.data.tables.table import plain_label
from seqjax.data.times.clock import Clock
from seqjax.tasks.forecast.data.columns import Category, Column, Number
from seqjax.tasks.forecast.data.scales import Scale
from seqjax.tasks.forecast.data.seen import Seen

FILES = ("fitted.json", "fitted.npz")


@dataclasses.dataclass(frozen=True)
class Fitted:
    clock: Clock
    cycles: list[str]
    names: list[tuple[str, ...]]
    columns: list[Column]
    seen: Seen

    def save(self, folder: Path) -> None:
        arrays = {"seen_firsts": self.seen.firsts, "seen_lengths": self.seen.values.lengths}
        arrays["seen_values"] = self.seen.values.values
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
    def load(cls, folder: Path) -> Fitted:
        plain = read_json(folder / "fitted.json")
        with np.load(folder / "fitted.npz") as stored:
            arrays = dict(stored)
        migration.fitted(plain, arrays)
        columns: list[Column] = [
            Category(**column)
            if "levels" in column
            else Number(**column, scale=Scale(*(arrays[f"{i}.{name}"] for name in Scale._fields)))
            for i, column in enumerate(plain["columns"])
        ]
        seen = Seen(arrays["seen_firsts"], Ragged(arrays["seen_values"], arrays["seen_lengths"]))
        clock = Clock(**plain["clock"] | {"open": tuple(plain["clock"].get("open", ()))})
        return cls(clock, plain["cycles"], list(map(tuple, plain["series"])), columns, seen)

    def index_of(self, names: list[tuple[str, ...]]) -> np.ndarray:
        """Each series' place among those of the run, or -1."""
        places = {name: place for place, name in enumerate(self.names)}
        plain = {_loosely(name): place for name, place in places.items()}
        return np.array([places[n] if n in places else plain.get(_loosely(n), -1) for n in names])


def _loosely(name: tuple[str, ...]) -> tuple[str, ...]:
    """A spreadsheet, or pandas, makes 1 of 001."""
    return tuple(part.lstrip("0") if part.isdigit() else plain_label(part) for part in name)
