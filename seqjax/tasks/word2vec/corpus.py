"""A text of any size as token codes in a scratch file, so that memory does not grow with it."""

import collections
import copy
import hashlib
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from seqjax.base.files import cache_folder
from seqjax.text.tokenizer import Tokenizer

_PIECES_AT_A_TIME, _FEWEST_HELD_OUT = 16, 1000
LINE_END = 0


class Corpus:
    whole: Corpus

    def __init__(self, pieces: Iterable[str], tokenizer: Tokenizer) -> None:
        # Not the system's scratch folder, which is often in memory.
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        self._reading = threading.Lock()
        weakref.finalize(self, self._file.close)
        codes: dict[str, int] = collections.defaultdict(lambda: len(codes), {"": LINE_END})
        counts, content = np.zeros(1, np.int64), hashlib.sha256()
        for texts, ends in _lines(pieces):
            tokens = tokenizer(texts)
            known = np.array([codes[token] for token in tokens.distinct], np.int32)
            places = tokens.codes.offsets[1:][ends]
            values = np.insert(known[tokens.codes.values], places, LINE_END)
            counts = np.pad(counts, (0, len(codes) - len(counts)))
            counts += np.bincount(values, minlength=len(codes))
            self._file.write(values.data)
            content.update(values.data)
        self._file.flush()
        # By code. The first is the line end, which is no word.
        self.tokens, self.start, self.size = list(codes), 0, int(counts.sum())
        self.counts = dict(zip(self.tokens[1:], counts[1:].tolist(), strict=True))
        content.update("\0".join(self.tokens).encode())
        self.digest = content.hexdigest()

    def cut(self, share: float) -> tuple[Corpus, Corpus]:
        """The text without that share at its end, and the end, of at most a million tokens."""
        rest, end = copy.copy(self), copy.copy(self)
        rest.whole = end.whole = self  # The file closes when this is gone.
        end.size = min(max(round(share * self.size), _FEWEST_HELD_OUT), self.size // 4, 10**6)
        rest.size, end.start = self.size - end.size, self.start + self.size - end.size
        counts = np.bincount(end.read(0, end.size), minlength=len(self.tokens))
        end.counts = dict(zip(self.tokens[1:], counts[1:].tolist(), strict=True))
        rest.counts = {word: count - end.counts[word] for word, count in self.counts.items()}
        return rest, end

    def has_neighbours(self, words: Iterable[str]) -> bool:
        """Whether some line has two of these words."""
        known = set(words)
        is_kept = np.array([True, *(token in known for token in self.tokens[1:])])
        parts = (self.read(start, 1 << 20) for start in range(0, self.size, (1 << 20) - 1))
        are_words = (codes[is_kept[codes]] != LINE_END for codes in parts)
        return any((found[1:] & found[:-1]).any() for found in are_words)

    def read(self, start: int, length: int) -> np.ndarray:
        with self._reading:
            self._file.seek(4 * (self.start + start))
            return np.frombuffer(self._file.read(4 * min(length, self.size - start)), np.int32)


def _lines(pieces: Iterable[str]) -> Iterator[tuple[list[str], np.ndarray]]:
    """Many lines at a time, and whether each ends here. A long one goes on in the next text."""
    remaining = iter(pieces)
    while some := list(itertools.islice(remaining, _PIECES_AT_A_TIME)):
        parts = [piece.split("\n") for piece in some]
        ends = np.concatenate([np.arange(len(lines)) < len(lines) - 1 for lines in parts])
        yield [line for lines in parts for line in lines], ends
