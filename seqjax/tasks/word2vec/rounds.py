"""Deals a corpus out in rounds: blocks of neighbouring words from all over the text."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from seqjax.tasks.word2vec.corpus import LINE_END, Corpus
from seqjax.tasks.word2vec.model import CENTRES, NOTHING

# Devices merge their tables after a round. This many tokens a word make that cost little.
_TOKENS_A_WORD, _FEWEST_ROUNDS = 20, 8


def kept_shares(counts: np.ndarray, subsample: float | None) -> Float[np.ndarray, " word"]:
    """The chance that a word stays, as word2vec's own code has it."""
    if not subsample:
        return np.ones(len(counts))
    ratio = subsample * counts.sum() / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1)


@dataclasses.dataclass(frozen=True)
class Rounds:
    corpus: Corpus
    # By the corpus's code: the word's row, and its chance to stay, which is 0 without a row.
    rows: Int[np.ndarray, " code"]
    chances: Float[np.ndarray, " code"]
    window: int
    seed: int
    per_epoch: int
    longest_stretch: int = 8192

    @classmethod
    def of(
        cls, corpus: Corpus, words: list[str], shares: np.ndarray, window: int, seed: int
    ) -> Rounds:
        index = {word: row for row, word in enumerate(words)}
        rows = np.array([index.get(token, -1) for token in corpus.tokens], np.int32)
        chances = np.append(shares, 0).astype(np.float32)[rows]
        rows[LINE_END], chances[LINE_END] = -1, 1
        wanted = max(corpus.size // max(_TOKENS_A_WORD * len(words), 100_000), _FEWEST_ROUNDS)
        return cls(corpus, rows, chances, window, seed, min(wanted, corpus.size // 256 + 1))

    @property
    def stretch(self) -> int:
        return min(self.longest_stretch, self.corpus.size // self.per_epoch + 1)

    @property
    def most_blocks(self) -> int:
        stretches = -(-(self.corpus.size // self.stretch + 2) // self.per_epoch)
        return stretches * (self.stretch + 2 * self.window) // CENTRES + 1

    def blocks(self, epoch: int, number: int) -> Int[np.ndarray, "block place"]:
        """A round, as a pure function of seed, epoch and number."""
        # The cuts between stretches move, so that no pair of words is parted in every epoch.
        order = np.random.default_rng([self.seed, epoch])
        starts = np.arange(-order.integers(self.stretch), self.corpus.size, self.stretch)
        rng = np.random.default_rng([self.seed, epoch, number + 1])
        stretches = [
            self._thinned(self.corpus.read(max(start, 0), self.stretch + min(start, 0)), rng)
            for start in order.permutation(starts)[number :: self.per_epoch].tolist()
        ]
        return rng.permutation(as_blocks(np.concatenate([[NOTHING], *stretches]), self.window))

    def _thinned(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        stays = rng.random(len(codes), np.float32) < self.chances.take(codes)
        return marked(self.rows.take(codes.compress(stays)))


def marked(rows: np.ndarray) -> np.ndarray:
    """From rows with -1 at each line end: twice the row, plus 1 where a line starts."""
    return (2 * rows + np.append(True, rows[:-1] < 0)[: len(rows)]).compress(rows >= 0)


def as_blocks(words: np.ndarray, window: int) -> np.ndarray:
    """Each word is a centre of one block, which also holds a window's width on either side."""
    after = window + -len(words) % CENTRES
    padded = np.pad(words.astype(np.int32), (window, after), constant_values=NOTHING)
    return np.lib.stride_tricks.sliding_window_view(padded, CENTRES + 2 * window)[::CENTRES]
