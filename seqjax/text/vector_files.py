"""Word vectors in GloVe's format, and in word2vec's, as text or binary."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from seqjax.base.errors import UserError
from seqjax.base.files import replacing
from seqjax.data.blocks import in_blocks
from seqjax.data.opening import explaining, opened

IN_A_RUN = "vectors.txt"
_HEADER = re.compile(rb"(\d+) (\d+)\s*")
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_ROWS_AT_A_TIME = 10_000
Rows = tuple[list[str], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Vectors:
    words: Sequence[str]
    matrix: Float[np.ndarray, "word width"]

    @functools.cached_property
    def index(self) -> dict[str, int]:
        """Of a word that is listed twice, the first row counts."""
        return {word: row for row, word in reversed(list(enumerate(self.words)))}


def vector_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    path = path / IN_A_RUN if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give a file of vectors, or a finished run.")
    return path


def read_vectors(source: str | Path, wanted: Container[str] = (), most: float = np.inf) -> Vectors:
    """Reads a file or a run. Past `most` numbers, only words `wanted` in lower case are kept."""
    path, words, parts = vector_file(source), list[str](), []
    try:
        with explaining(path.name, "UTF-8"), opened(path) as file:
            for some, matrix in _rows(file):
                room = most / matrix.shape[1] - len(words)
                kept = [i for i, word in enumerate(some) if i < room or word.lower() in wanted]
                words += [some[i] for i in kept]
                parts.append(matrix[kept])
                # word2vec's own tool may cut a long word inside a character, but seldom.
                if sum("\ufffd" in word for word in some) > 1 + len(some) / 20:
                    raise UserError(f"The words of {path} are not UTF-8. Save the file as that.")
        matrix = np.concatenate(parts)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{path} is not a file of word vectors: {str(error)[:120]}") from error
    if not np.isfinite(matrix).all():
        raise UserError(f"{path} holds NaN or infinite numbers.")
    return Vectors(words, matrix)


def write_vectors(path: Path, vectors: Vectors) -> None:
    """word2vec's binary format for a name in .bin, and otherwise its text format."""
    if path.suffix in (".gz", ".bz2", ".xz", ".zip"):
        raise UserError(f"Vectors are written uncompressed. Leave {path.suffix} out of the name.")
    # Readers take white space for the end of a word or of a line.
    words = [re.sub(r"[ \t-\r]", lambda c: f"<{ord(c[0]):#04x}>", w) for w in vectors.words]
    matrix = np.asarray(vectors.matrix, "<f4")

    def lines(some: slice) -> bytes:
        rows = (
            map(np.ndarray.tobytes, matrix[some])
            if path.suffix == ".bin"
            else _spelled(matrix[some])
        )
        named = zip(words[some], rows, strict=True)
        return b"".join(b"%s %s\n" % (word.encode(), row) for word, row in named)

    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(b"%d %d\n" % matrix.shape)
        file.writelines(in_blocks(lines, np.ones(len(words), int), _ROWS_AT_A_TIME))


def _spelled(matrix: np.ndarray) -> list[bytes]:
    numbers = pa.array(matrix.ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(0, matrix.size + 1, matrix.shape[1]), numbers)
    return pc.binary_join(rows, " ").cast(pa.binary()).to_pylist()


def _rows(file: IO[bytes]) -> Iterator[Rows]:
    first = file.readline().removeprefix(b"\xef\xbb\xbf")
    if b"\r" in first.rstrip():
        raise ValueError("its lines end in a carriage return alone. Save it with newlines.")
    if not (header := _HEADER.fullmatch(first)):
        yield from _text_rows(itertools.chain([first], file), _numbers_ending(first))
        return
    promised, width = int(header[1]), int(header[2])
    first = file.readline()
    rows = _binary_rows(first, file, width)
    if _numbers_ending(first) >= width:
        rows = _text_rows(itertools.chain([first], file), width)
    for words, matrix in rows:
        promised -= len(words)
        yield words, matrix
    if promised > 0:
        raise ValueError(f"it is cut short by {promised:,} words.")


def _numbers_ending(line: bytes) -> int:
    return len(list(itertools.takewhile(_NUMBER.fullmatch, line.split()[:0:-1])))


def _text_rows(lines: Iterator[bytes], width: int) -> Iterator[Rows]:
    """Numbers are counted from the right, since a word may hold any kind of space."""
    if not width:
        raise ValueError("its first line is not a word and its numbers.")
    filled = filter(None, map(bytes.rstrip, lines))
    while some := list(itertools.islice(filled, _ROWS_AT_A_TIME)):
        cells = pc.split_pattern(pa.array(some), " ", max_splits=width, reverse=True)
        for row in np.flatnonzero(np.diff(cells.offsets) != width + 1):
            raise ValueError(f"the line {some[row][:30]!r} does not have {width} numbers.")
        numbers = pc.list_slice(cells, 1).flatten().cast(pa.float32()).to_numpy()
        words = pc.list_element(cells, 0).to_pylist()
        yield [word.decode(errors="replace") for word in words], numbers.reshape(-1, width)


def _binary_rows(start: bytes, file: IO[bytes], width: int) -> Iterator[Rows]:
    record = re.compile(rb"\n?([^ ]*) (.{%d})" % (4 * width), re.S)
    for more in itertools.chain([b""], iter(lambda: file.read(1 << 22), b"")):
        block, end, words, numbers = start + more, 0, [], []
        while match := record.match(block, end):
            words.append(match[1].decode(errors="replace"))
            numbers.append(match[2])
            end = match.end()
        start = block[end:]
        yield words, np.frombuffer(b"".join(numbers), "<f4").reshape(-1, width)
