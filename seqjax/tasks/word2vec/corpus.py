"""A text of any size as token codes in a scratch file, so that memory does not grow with it."""

import collections
import hashlib
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from seqjax.base.files import cache_folder
from seqjax.text.tokenizer import Tokenizer

_PIECES_AT_A_TIME = 16
LINE_END = 0


class Corpus:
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
        self.tokens, self.size = list(codes), int(counts.sum())
        self.counts = dict(zip(self.tokens[1:], counts[1:].tolist(), strict=True))
        content.update("\0".join(self.tokens).encode())
        self.digest = content.hexdigest()

    def has_neighbours(self) -> bool:
        """Whether some line has two words."""
        parts = (self.read(start, 1 << 20) for start in range(0, self.size, (1 << 20) - 1))
        return any(((codes[1:] != LINE_END) & (codes[:-1] != LINE_END)).any() for codes in parts)

    def read(self, start: int, length: int) -> np.ndarray:
        with self._reading:
            self._file.seek(4 * start)
            return np.frombuffer(self._file.read(4 * length), np.int32)


def _lines(pieces: Iterable[str]) -> Iterator[tuple[list[str], np.ndarray]]:
    """Many lines at a time, and whether each ends here. A long one goes on in the next text."""
    remaining = iter(pieces)
    while some := list(itertools.islice(remaining, _PIECES_AT_A_TIME)):
        parts = [piece.split("\n") for piece in some]
        ends = np.concatenate([np.arange(len(lines)) < len(lines) - 1 for lines in parts])
        yield [line for lines in parts for line in lines], ends
