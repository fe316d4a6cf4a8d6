"""Rows of unequal length, laid end to end in one array."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int


@dataclasses.dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    lengths: Int[np.ndarray, " row"]

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return cls(values, np.fromiter(map(len, rows), np.int64, len(rows)))

    @classmethod
    def stacked(cls, parts: Sequence[Ragged]) -> Ragged:
        values, lengths = zip(*((part.values, part.lengths) for part in parts), strict=True)
        return cls(np.concatenate(values), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Any) -> Ragged:
        lists, rows = self._lists(), np.arange(len(self))[rows]
        # In pieces, because Arrow takes eight more bytes for each value that it copies.
        pieces = np.array_split(rows, self.lengths[rows].sum() // (1 << 20) + 1)
        values = np.concatenate([lists.take(piece).values.to_numpy() for piece in pieces])
        return Ragged(values, self.lengths[rows])

    @functools.cached_property
    def offsets(self) -> Int[np.ndarray, " row+1"]:
        """Where each row starts, and where the last ends."""
        return np.append(0, self.lengths.cumsum())

    def with_values(self, values: np.ndarray) -> Ragged:
        return Ragged(values, self.lengths)

    def truncated(self, longest: int) -> Ragged:
        if self.lengths.max(initial=0) <= longest:
            return self
        kept = pc.list_slice(self._lists(), 0, longest).flatten()
        return Ragged(kept.to_numpy(), np.minimum(self.lengths, longest))

    def cut(self, longest: int) -> tuple["Ragged", np.ndarray]:
        """Each row in as few even pieces as keep within `longest`, and how many those are."""
        counts = -(-self.lengths // longest)
        lengths, parts = np.repeat(self.lengths, counts), np.repeat(counts, counts)
        places = np.arange(len(parts)) - np.repeat(counts.cumsum() - counts, counts)
        return Ragged(self.values, (lengths + places) // parts), counts

    def reversed(self) -> Ragged:
        """Each row from its end."""
        return Ragged(self.values[::-1].copy(), self.lengths[::-1])[::-1]

    def where(self, kept: Bool[np.ndarray, " value"]) -> Ragged:
        return Ragged(self.values[kept], np.diff(np.append(0, kept.cumsum())[self.offsets]))

    def expanded(self, table: Ragged) -> Ragged:
        """Each value replaced by that row of `table`."""
        lists = table._lists().take(self.values)
        return Ragged(lists.values.to_numpy(), np.diff(lists.offsets.to_numpy()[self.offsets]))

    def padded(self, width: int) -> np.ndarray:
        """A matrix with zeros after each row's values. No row may be longer than `width`."""
        matrix = np.zeros((len(self), width), self.values.dtype)
        matrix[np.arange(width) < self.lengths[:, None]] = self.values
        return matrix

    def batches(self, rows: Int[np.ndarray, "batch example"]) -> np.ndarray:
        width = max(self.lengths[rows].max(), 1)
        return self[rows.ravel()].padded(width).reshape(*rows.shape, width)

    def tolist(self) -> list[list]:
        return [row.tolist() for row in np.split(self.values, self.offsets[1:])[:-1]]

    def _lists(self) -> pa.LargeListArray:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)
