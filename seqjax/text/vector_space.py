"""Questions that word vectors answer, by the cosine between them."""

import dataclasses
import difflib
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from seqjax.base.errors import UserError, listing
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vector_files import Vectors, read_vectors, write_vectors


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


@dataclasses.dataclass(frozen=True)
class VectorSpace:
    vectors: Vectors
    tokenizer: Tokenizer

    @classmethod
    def load(cls, source: str | Path) -> VectorSpace:
        """Opens a run, or a GloVe or word2vec file."""
        folder = Path(source).expanduser()
        trained = (folder / "tokenizer.json").exists()
        tokenizer = Tokenizer.load(folder) if trained else Tokenizer(lowercase=False)
        return cls(read_vectors(source), tokenizer)

    def save(self, path: str | Path) -> None:
        write_vectors(Path(path), self.vectors)

    def neighbors(self, text: str, count: int = 10) -> list[tuple[str, float]]:
        """The words nearest to a word or a text, with their cosines."""
        return self._nearest(self.vector(text), [text], count)

    def analogy(self, a: str, b: str, c: str, count: int = 10) -> list[tuple[str, float]]:
        """a is to b as c is to what?"""
        first, second, third = (unit(self.vector(text)) for text in (a, b, c))
        return self._nearest(second - first + third, [a, b, c], count)

    def similarity(self, first: str, second: str) -> float:
        return float(unit(self.vector(first)) @ unit(self.vector(second)))

    def vector(self, text: str) -> Float[np.ndarray, " width"]:
        """A word's own, or the mean of a text's known words."""
        if not (rows := self._rows(text)):
            near = difflib.get_close_matches(text.lower(), self.vectors.words[:100_000], 3, 0.75)
            advice = f"Did you mean {listing(near)}?" if near else "It may have been too rare."
            raise UserError(f"There is no vector for {text!r}. {advice}")
        return self.vectors.matrix[rows].mean(0)

    def unknown(self, text: str) -> list[str]:
        """The words of a text that have no say in its vector."""
        tokens = [] if self._row(text) >= 0 else self.tokenizer([text]).tolist()[0]
        return [token for token in dict.fromkeys(tokens) if self._row(token) < 0]

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "text width"]:
        """The mean of each text's known words, or zeros."""
        from scipy import sparse

        codes, distinct = self.tokenizer(texts)
        rows = np.array([self._row(token) for token in distinct], np.int32)[codes.values]
        known = codes.with_values(rows).where(rows >= 0)
        shares = np.repeat(1 / np.maximum(known.lengths, 1), known.lengths).astype(np.float32)
        shape = len(texts), len(self.vectors.words)
        return sparse.csr_array((shares, known.values, known.offsets), shape) @ self.vectors.matrix

    def _row(self, word: str) -> int:
        index = self.vectors.index
        return index[word] if word in index else index.get(self._any_case.get(word.lower(), ""), -1)

    def _rows(self, text: str) -> list[int]:
        tokens = [text] if self._row(text) >= 0 else self.tokenizer([text]).tolist()[0]
        return [row for row in map(self._row, tokens) if row >= 0]

    def _nearest(self, vector: np.ndarray, asked: list[str], count: int) -> list[tuple[str, float]]:
        cosines, own = self._units @ unit(vector), {r for text in asked for r in self._rows(text)}
        best = [row for row in np.argsort(-cosines)[: count + len(own)] if row not in own]
        return [(self.vectors.words[row], float(cosines[row])) for row in best[:count]]

    @functools.cached_property
    def _units(self) -> np.ndarray:
        return unit(self.vectors.matrix)

    @functools.cached_property
    def _any_case(self) -> dict[str, str]:
        return {word.lower(): word for word in reversed(self.vectors.words)}
