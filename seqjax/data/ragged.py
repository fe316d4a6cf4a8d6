"""Rows of unequal length, laid end to end in one array."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int


@dataclasses.dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    lengths: Int[np.ndarray, " row"]

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        values = np.array([value for row in rows for value in row], np.int32)
        return cls(values, np.array([len(row) for row in rows], np.int64))

    @classmethod
    def stacked(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values, lengths = zip(*((part.values, part.lengths) for part in parts), strict=True)
        return cls(np.concatenate(values), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Any) -> "Ragged":
        return self._pieces(self.offsets[:-1][rows], self.lengths[rows])

    @property
    def offsets(self) -> Int[np.ndarray, " row+1"]:
        """Where each row starts, and where the last ends."""
        return np.append(0, self.lengths.cumsum())

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.lengths)

    def truncated(self, longest: int) -> "Ragged":
        if self.lengths.max(initial=0) <= longest:
            return self
        return self._pieces(self.offsets[:-1], np.minimum(self.lengths, longest))

    def where(self, kept: Bool[np.ndarray, " value"]) -> "Ragged":
        return Ragged(self.values[kept], self._row_sums(kept))

    def expanded(self, table: "Ragged") -> "Ragged":
        """Each value replaced by that row of `table`."""
        pieces = table[self.values]
        return Ragged(pieces.values, self._row_sums(pieces.lengths))

    def padded(self, width: int) -> np.ndarray:
        """A matrix with zeros after each row's values. No row may be longer than `width`."""
        matrix = np.zeros((len(self), width), self.values.dtype)
        matrix[np.arange(width) < self.lengths[:, None]] = self.values
        return matrix

    def tolist(self) -> list[list]:
        return [row.tolist() for row in np.split(self.values, self.offsets[1:])[:-1]]

    def _pieces(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        places = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        places += np.arange(len(places))
        return Ragged(self.values[places], lengths)

    def _row_sums(self, amounts: np.ndarray) -> np.ndarray:
        sums, filled = np.zeros(len(self), np.int64), self.lengths > 0
        sums[filled] = np.add.reduceat(amounts, self.offsets[:-1][filled], dtype=np.int64)
        return sums
