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
_TOKENS_A_BLOCK = 1 << 20


@dataclasses.dataclass(frozen=True)
class Ngrams:
    # For each length from 1, the sorted keys: the prefix's place among its own, then the token.
    keys: Sequence[Int[np.ndarray, " ngram"]]

    @classmethod
    def fit(cls, ids: Ragged, longest: int, most: int, min_count: int) -> "Ngrams":
        """The `most` commonest. In a tie the shorter wins. None holds an unknown token."""
        found, counts, walk = [], list[np.ndarray](), _Walk(ids)
        for _ in range(longest):
            keys, times = np.unique(walk.next_keys(), return_counts=True)
            # No n-gram that is rarer than `most` shorter ones can be among the winners.
            rivals = np.sort(np.concatenate([[0], *counts]))
            kept = times >= max(min_count, rivals[-most] if len(rivals) > most else 0)
            found.append(keys[kept])
            counts.append(times[kept])
            if len(found) < longest:
                walk.advance(found[-1])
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

    def count(self, ids: Ragged) -> sparse.csr_array:
        """A row for each text and a column for each n-gram."""
        blocks = in_blocks(lambda rows: self._count(ids[rows]), ids.lengths, _TOKENS_A_BLOCK)
        return sparse.vstack(list(blocks), format="csr")

    def _count(self, ids: Ragged) -> sparse.csr_array:
        cells, walk, first = [], _Walk(ids), 0
        rows = np.repeat(np.arange(len(ids)) << _SHIFT, ids.lengths + 1)
        for keys in self.keys:
            walk.advance(keys)
            cells.append(rows[walk.ends] + (walk.places + first))
            first += len(keys)
        found, counts = np.unique(np.concatenate(cells), return_counts=True)
        starts = found.searchsorted(np.arange(len(ids) + 1) << _SHIFT)
        parts = counts.astype(np.float32), found.astype(np.int32), starts.astype(np.int32)
        return sparse.csr_array(parts, shape=(len(ids), len(self)))

    def spelled(self, tokens: Sequence[str], between: str = " ") -> list[str]:
        """The name of each column."""
        names: list[str] = []
        before = [""]
        for length, keys in enumerate(self.keys):
            pairs = zip(*np.divmod(keys, 1 << _SHIFT), strict=True)
            before = [
                before[prefix] + between * (length > 0) + tokens[last] for prefix, last in pairs
            ]
            names += before
        return names


def one_hot(ids: Int[np.ndarray, " token"], size: int) -> sparse.csr_array:
    """A row for each token."""
    parts = np.ones(len(ids), np.float32), ids, np.arange(len(ids) + 1)
    return sparse.csr_array(parts, shape=(len(ids), size))


class _Walk:
    """The known n-grams of one length in some texts: where each ends, and which it is."""

    def __init__(self, ids: Ragged) -> None:
        # An unknown token after each text keeps n-grams from crossing into the next.
        self.tokens = np.insert(ids.values, ids.offsets[1:], UNKNOWN)
        self.ends = np.arange(-1, len(self.tokens) - 1, dtype=np.int32)
        self.following, self.keys = self.tokens, self.tokens.astype(np.int64)

    def next_keys(self) -> np.ndarray:
        return self.keys[self.following >= len(RESERVED)]

    def advance(self, known: np.ndarray) -> None:
        places = pc.index_in(self.keys, value_set=pa.array(known)).fill_null(-1).to_numpy()
        found = places >= 0
        self.ends, self.places = self.ends[found] + 1, places[found]
        self.following = self.tokens[1:][self.ends]
        self.keys = self.places.astype(np.int64) << _SHIFT | self.following
