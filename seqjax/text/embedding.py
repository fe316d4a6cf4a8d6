"""Lines up a file's word vectors with a vocabulary."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from seqjax.errors import UserError
from seqjax.text.vector_files import read_vectors
from seqjax.text.vocabulary import RESERVED, Vocabulary


@dataclasses.dataclass(frozen=True)
class Pretrained:
    # Zero where the file has no vector.
    matrix: Float[np.ndarray, "token width"]
    covered: Bool[np.ndarray, " token"]

    def scaled_to(self, spread: float) -> Float[np.ndarray, "token width"]:
        return self.matrix * spread / (np.sqrt(np.square(self.matrix[self.covered]).mean()) or 1)

    def coverage(self, ids: np.ndarray) -> str:
        """`ids` are those of the training texts."""
        words = len(self.covered) - len(RESERVED)
        return (
            f"The vectors cover {self.covered.sum():,} of {words:,} words, and "
            f"{self.covered[ids].mean():.1%} of the training tokens."
        )


def pretrained(source: str, vocabulary: Vocabulary, width: int | None) -> Pretrained:
    """A word that the file lacks in its own spelling takes the first that differs only in case."""
    vectors = read_vectors(source, {token.lower() for token in vocabulary.known})
    if width not in (None, vectors.matrix.shape[1]):
        raise UserError(
            f"--embedding={width}, but the vectors of {source} have {vectors.matrix.shape[1]} "
            "numbers. Give --embedding=auto."
        )
    if not vectors.words:
        raise UserError(f"{source} has none of the training texts' words. Give other --vectors.")
    any_case = {word.lower(): row for row, word in reversed(list(enumerate(vectors.words)))}
    rows = np.array([vectors.index.get(t, any_case.get(t.lower(), -1)) for t in vocabulary.tokens])
    return Pretrained(vectors.matrix[rows] * (rows >= 0)[:, None], rows >= 0)
