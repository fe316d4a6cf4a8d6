"""Counts n-grams, without ever spelling one out.

An n-gram is a known (n-1)-gram and a token, so one integer names it. A prefix occurs at least as
often as what it begins, and so the commonest n-grams always come with their prefixes.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int
from scipy import sparse

from seqjax.data.blocks import in_blocks
from seqjax.data.ragged import Ragged
from seqjax.text.vocabulary import RESERVED, UNKNOWN

_SHIFT = 32
_TOKENS_A_BLOCK = 1 << 18


@dataclasses.dataclass(frozen=True)
class Counts:
    """How often each text has each n-gram. Small integer types make it a third of a matrix."""

    ngrams: Ragged
    times: np.ndarray
    columns: int

    def matrix(self, rows: np.ndarray) -> sparse.csr_array:
        ngrams, times = self.ngrams[rows], self.ngrams.with_values(self.times)[rows].values
        parts = times.astype(np.float32), ngrams.values.astype(np.int32), ngrams.offsets.astype("i")
        return sparse.csr_array(parts, shape=(len(ngrams), self.columns))

    def texts_with(self, rows: np.ndarray) -> Int[np.ndarray, " ngram"]:
        """How many of these texts have each n-gram."""

        def in_block(block: slice) -> np.ndarray:
            return np.bincount(self.ngrams[rows[block]].values, minlength=self.columns)

        return sum(in_blocks(in_block, self.ngrams.lengths[rows], 4 * _TOKENS_A_BLOCK), np.zeros(1))


@dataclasses.dataclass(frozen=True)
class Ngrams:
    # For each length from 1, the sorted keys: the prefix's place among its own, then the token.
    keys: Sequence[Int[np.ndarray, " ngram"]]

    @classmethod
    def fit(cls, ids: Ragged, longest: int, most: int, min_count: int) -> Ngrams:
        """The `most` commonest. In a tie the shorter wins. None holds an unknown token."""
        found, counts = list[np.ndarray](), list[np.ndarray]()
        walks = list(in_blocks(lambda rows: _Walk(ids[rows]), ids.lengths, _TOKENS_A_BLOCK))

        def count_next(one: slice) -> tuple[np.ndarray, np.ndarray]:
            if found:
                walks[one.start].advance(found[-1])
            return np.unique_counts(walks[one.start].next_keys())

        for _ in range(longest):
            each, in_each = zip(*in_blocks(count_next, np.ones(len(walks), int), 1), strict=True)
            keys, places = np.unique_inverse(np.concatenate(each))
            times = np.bincount(places, np.concatenate(in_each))
            # No n-gram that is rarer than `most` shorter ones can be among the winners.
            rivals = np.sort(np.concatenate([[0], *counts]))
            kept = times >= max(min_count, rivals[-most] if len(rivals) > most else 0)
            found.append(keys[kept])
            counts.append(times[kept])
        won = np.zeros(sum(map(len, counts)), bool)
        won[np.argsort(-np.concatenate(counts), kind="stable")[:most]] = True
        chosen, places = [], np.zeros(1, np.int64)
        for keys, kept in zip(
            found, np.split(won, np.cumsum([len(k) for k in found])), strict=False
        ):
            prefixes, tokens = np.divmod(keys[kept], 1 << _SHIFT)
            chosen.append(places[prefixes] << _SHIFT | tokens)
            places = kept.cumsum() - 1
        return cls(chosen)

    def __len__(self) -> int:
        return sum(map(len, self.keys))

    def count(self, ids: Ragged) -> Counts:
        blocks = in_blocks(lambda rows: self._count(ids[rows]), ids.lengths, _TOKENS_A_BLOCK)
        ngrams, times = zip(*blocks, strict=True)
        return Counts(Ragged.stacked(ngrams), np.concatenate(times), len(self))

    def _count(self, ids: Ragged) -> tuple[Ragged, np.ndarray]:
        cells, walk, first = [], _Walk(ids), 0
        rows = np.repeat(np.arange(len(ids)) << _SHIFT, ids.lengths + 1)
        for keys in self.keys:
            walk.advance(keys)
            cells.append((rows + walk.places + first)[walk.places >= 0])
            first += len(keys)
        found, counts = np.unique(np.concatenate(cells), return_counts=True)
        starts = found.searchsorted(np.arange(len(ids) + 1) << _SHIFT)
        ngrams = found.astype(np.int32).astype(np.min_scalar_type(len(self)))
        return Ragged(ngrams, np.diff(starts)), counts.astype(
            np.min_scalar_type(counts.max(initial=0))
        )

    def ids_of(self, column: int) -> list[int]:
        """The tokens of an n-gram."""
        ids, length = list[int](), 0
        while column >= len(self.keys[length]):
            column, length = column - len(self.keys[length]), length + 1
        for keys in self.keys[length::-1]:
            column, last = divmod(int(keys[column]), 1 << _SHIFT)
            ids.insert(0, last)
        return ids


def one_hot(ids: Int[np.ndarray, " token"], size: int) -> sparse.csr_array:
    """A row for each token."""
    parts = np.ones(len(ids), np.float32), ids, np.arange(len(ids) + 1)
    return sparse.csr_array(parts, shape=(len(ids), size))


class _Walk:
    """The known n-grams of one length in some texts: which one ends before each token, or -1."""

    def __init__(self, ids: Ragged) -> None:
        # An unknown token after each text keeps n-grams from crossing into the next.
        self.tokens = np.insert(ids.values, ids.offsets[1:], UNKNOWN)
        self.places = np.zeros(len(self.tokens), np.int32)

    def next_keys(self) -> np.ndarray:
        return self._keys()[(self.places >= 0) & (self.tokens >= len(RESERVED))]

    def advance(self, known: np.ndarray) -> None:
        places = pc.index_in(self._keys(), value_set=pa.array(known)).fill_null(-1).to_numpy()
        self.places = np.roll(places, 1)

    def _keys(self) -> np.ndarray:
        return self.places.astype(np.int64) << _SHIFT | self.tokens
