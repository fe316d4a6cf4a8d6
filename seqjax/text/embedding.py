"""Lines up a file's word vectors with a vocabulary."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from seqjax.base.errors import UserError
from seqjax.text.vector_files import Vectors, read_vectors
from seqjax.text.vocabulary import Vocabulary

# The size of a new table's numbers. Against larger ones, the optimizer's steps would be lost.
SPREAD = 0.05
# Of the words that training lacks, a run keeps the file's first ones, up to so many numbers.
_MOST_NUMBERS = 50_000_000


@dataclasses.dataclass(frozen=True)
class Pretrained:
    # Zero where the file has no vector.
    matrix: Float[np.ndarray, "token width"]
    covered: Bool[np.ndarray, " token"]
    # The file's other words. They are not trained, but new texts may have them.
    others: Vectors


def pretrained(
    source: str, vocabulary: Vocabulary, width: int | None, lowercase: bool, frozen: bool
) -> Pretrained:
    """A word that the file lacks in its own spelling takes the first that differs only in case."""
    vectors = read_vectors(source, {token.lower() for token in vocabulary.known}, _MOST_NUMBERS)
    if width not in (None, vectors.matrix.shape[1]):
        raise UserError(
            f"--embedding={width}, but the vectors of {source} have {vectors.matrix.shape[1]} "
            "numbers. Give --embedding=auto."
        )
    any_case = {word.lower(): row for row, word in reversed(list(enumerate(vectors.words)))}

    def rows_of(words: list[str]) -> np.ndarray:
        return np.array([vectors.index.get(w, any_case.get(w.lower(), -1)) for w in words], int)

    rows = rows_of(vocabulary.tokens)
    if (rows < 0).all():
        raise UserError(f"{source} has none of the training texts' words. Give other --vectors.")
    size = np.sqrt(np.square(vectors.matrix[rows[rows >= 0]]).mean()) or 1
    scale = np.float32(1 if frozen else SPREAD / size)
    spelled = dict.fromkeys(word.lower() if lowercase else word for word in vectors.words)
    others = [word for word in spelled if word not in vocabulary.ids]
    return Pretrained(
        vectors.matrix[rows] * (rows >= 0)[:, None] * scale,
        rows >= 0,
        Vectors(others, vectors.matrix[rows_of(others)] * scale),
    )


def expanded(table: np.ndarray, pretrained: np.ndarray) -> np.ndarray:
    """A trained table, and after it the words that it lacks, as in Kiros et al. 2015.

    `pretrained` has the first vectors of all. The others move by the linear map that best fits how
    the trained ones have moved.
    """
    before, others = np.split(pretrained, [len(table)])
    move = np.linalg.lstsq(before.T @ before, before.T @ (table - before))[0]
    return np.vstack([table, others + others @ move])
