"""Scores of word vectors on analogies and on word pairs, by gensim's rules: case is ignored, and a
question with an unknown word is left out."""

import csv
import dataclasses
import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from seqjax.base.errors import UserError
from seqjax.base.terminal import count, note
from seqjax.data.opening import lines_of, read_text
from seqjax.data.sources import locate
from seqjax.text.config import BenchmarksConfig
from seqjax.text.standardise import normalised
from seqjax.text.vector_files import Vectors
from seqjax.text.vector_space import unit

_PAIR_WORDS, _QUESTIONS_AT_A_TIME = 300_000, 128
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(E[-+]?\d+)?")


@dataclasses.dataclass(frozen=True)
class Benchmarks:
    analogies: list[list[str]]
    pairs: list[list[str]]
    similarities: np.ndarray
    analogy_words: int

    @classmethod
    def read(cls, config: BenchmarksConfig) -> Benchmarks:
        encoding = getattr(config, "encoding", "utf-8")
        analogies = _questions(config.analogies, encoding, lambda row: row * (len(row) == 4))
        rated = _questions(config.word_pairs, encoding, _rated_pair)
        if config.analogies and not analogies:
            raise UserError(f"--analogies={config.analogies} has no line of four words.")
        if config.word_pairs and not rated:
            raise UserError(
                f"--word_pairs={config.word_pairs} has no line of two words and a number."
            )
        similarities = np.array([float(row[2].replace(",", ".")) for row in rated])
        return cls(analogies, [row[:2] for row in rated], similarities, config.analogy_words)

    @property
    def hashes(self) -> dict[str, str]:
        rated = list(zip(self.pairs, self.similarities.tolist(), strict=True))
        both = {"analogies": self.analogies, "word_pairs": rated}
        return {
            n: hashlib.sha256(repr(v).encode()).hexdigest() if v else "" for n, v in both.items()
        }

    def covered(self, words: Sequence[str]) -> dict[str, list[int]]:
        """The questions that these words can answer, by their places."""
        found = self._found(words).items()
        return {name: np.flatnonzero(rows.min(1) >= 0).tolist() for name, rows in found}

    def require_coverage(self, words: Sequence[str]) -> None:
        for name, places in self.covered(words).items():
            _require_enough(name, len(places))

    def scores(self, vectors: Vectors) -> dict[str, Any]:
        """Accuracy on analogies, and Spearman's correlation on word pairs, with their coverage."""
        self.require_coverage(vectors.words)
        return self.by_part(self.outcomes(vectors))["test"]

    def pair_scores(self, knows: Callable[[str], Any], similarity: Callable) -> dict[str, Any]:
        """As `scores`, for any other measure of two words."""
        rated = zip(self.pairs, self.similarities, strict=True)
        found = [(similarity(*pair), rating) for pair, rating in rated if all(map(knows, pair))]
        _require_enough("word_pairs", len(found))
        return self.by_part({"word_pairs": np.random.default_rng(0).permutation(found)})["test"]

    def outcomes(self, vectors: Vectors) -> dict[str, np.ndarray]:
        """For each file, a row for each question that is covered, in a fixed random order."""
        found = {}
        for name, rows in self._found(vectors.words).items():
            known = rows.min(1) >= 0
            if name == "analogies":
                outcomes = _answered(vectors, rows[known], self.analogy_words)
            else:
                first, second = unit(vectors.matrix[rows[known].T])
                outcomes = np.stack([(first * second).sum(1), self.similarities[known]], 1)
            found[name] = np.random.default_rng(0).permutation(outcomes)
        return found

    def by_part(self, outcomes: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        """Test has the usual scores, on whole files. Validation has a fixed random half."""
        valid, test = dict[str, Any](), dict[str, Any]()
        for name, rows in outcomes.items():
            valid[name], test[name] = summary(rows[::2]), summary(rows)
            test[f"{name}_other_half"] = summary(rows[1::2])
            questions = self.analogies if name == "analogies" else self.pairs
            test[f"{name}_coverage"] = len(rows) / len(questions)
        return {"valid": valid, "test": test}

    def remarks(self, test: dict[str, Any]) -> list[str]:
        return [
            f"{name}: {test[f'{name}_coverage']:.1%} of the file is covered. Test is all of that, "
            f"and validation half. The other half gives {test[f'{name}_other_half']:.4f}."
            for name in ("analogies", "word_pairs")
            if name in test
        ]

    def _found(self, words: Sequence[str]) -> dict[str, np.ndarray]:
        """For each file that was given, the row of each word of each question, or -1."""
        files = {"analogies": (self.analogies, self.analogy_words)}
        files["word_pairs"] = self.pairs, _PAIR_WORDS
        found = {}
        for name, (questions, most) in files.items():
            if questions:
                index = _first_rows(words[:most])
                found[name] = np.array([[index.get(word, -1) for word in q] for q in questions])
        return found


def _require_enough(name: str, lines: int) -> None:
    if lines < (6 if name == "word_pairs" else 2):
        raise UserError(f"Only {lines} lines of --{name} have all their words known.")


def _questions(file: str, encoding: str, question_in: Callable) -> list[list[str]]:
    found = [question_in(row) for row in _rows(file, encoding) if row]
    questions = [question for question in found if question]
    # The first line may be a header.
    if questions and (skipped := found[1:].count([])):
        note(f"Note: skipped {count(skipped, 'line')} of another form in {file}.")
    return questions


def _rated_pair(row: list[str]) -> list[str]:
    """Two words and a number. Among more cells: the first two words, and the next number."""
    is_number = [bool(_NUMBER.fullmatch(cell)) for cell in row]
    if len(row) == 3 and is_number[2]:
        return row
    words = [place for place, yes in enumerate(is_number) if not yes][:2]
    numbers = [place for place, yes in enumerate(is_number) if yes]
    if len(words) < 2 or not numbers:
        return []
    number = next((place for place in numbers if place > words[1]), numbers[-1])
    return [row[place] for place in (*words, number)]


def _rows(file: str, encoding: str) -> Iterator[list[str]]:
    for line in lines_of(read_text(locate(file), encoding)) if file else ():
        if not line.lstrip().startswith((":", "#")):
            separator = next((mark for mark in "\t;|," if mark in line), " ")
            cells = next(csv.reader([normalised(line).upper()], delimiter=separator), [])
            yield [cell.strip() for cell in cells if cell.strip()]


def _first_rows(words: Sequence[str]) -> dict[str, int]:
    return {word.upper(): row for row, word in reversed(list(enumerate(words)))}


def _answered(vectors: Vectors, questions: np.ndarray, most: int) -> np.ndarray:
    """Whether the nearest word to b - a + c, other than those three, is d."""
    units, first = unit(vectors.matrix[:most]), _first_rows(vectors.words[:most])
    spelling, right = np.array([first[word.upper()] for word in vectors.words[:most]]), []
    variants = np.flatnonzero(spelling != np.arange(len(spelling)))
    for some in np.array_split(questions, -(-len(questions) // _QUESTIONS_AT_A_TIME)):
        a, b, c = units[some.T[:3]]
        cosines = (b - a + c) @ units.T
        np.put_along_axis(cosines, some[:, :3], -np.inf, 1)
        asked = (spelling[variants] == some[:, :3, None]).any(1)
        cosines[:, variants] = np.where(asked, -np.inf, cosines[:, variants])
        right.append(spelling[cosines.argmax(1)] == some[:, 3])
    return np.concatenate(right)


def summary(outcomes: np.ndarray) -> float:
    """Accuracy, or for pairs of numbers their rank correlation."""
    return float(outcomes.mean() if outcomes.ndim == 1 else _spearman(outcomes))


def _spearman(pairs: np.ndarray) -> float:
    from scipy import stats

    return stats.spearmanr(pairs).statistic if np.ptp(pairs, axis=0).all() else math.nan
