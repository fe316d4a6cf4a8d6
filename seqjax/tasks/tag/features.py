"""What the tagger sees of a token: its word, its characters, and a language model's pieces."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from seqjax.base.files import read_json, replacing, write_json
from seqjax.data.ragged import Ragged
from seqjax.text.embedding import SPREAD, Pretrained
from seqjax.text.entities import TagSet
from seqjax.text.language_model import LanguageModel, laid_out
from seqjax.text.segmentation import plain
from seqjax.text.standardise import normalised
from seqjax.text.vocabulary import PADDING, UNKNOWN, Vocabulary

FILE, VECTORS = "features.json", "pretrained.npz"
Sentences = Sequence[Sequence[str]]
# It stands before and after a word's characters.
_EDGE = "\n"
_MOST_WORDS, _MOST_CHARACTERS = 50_000, 10


class Inputs(NamedTuple):
    words: Int[Any, "batch time"]
    characters: Int[Any, "batch time character"]
    pieces: tuple | None


@dataclasses.dataclass(frozen=True)
class Features:
    words: Vocabulary
    characters: Vocabulary
    # The characters that are read of a word. A longer one loses its middle.
    longest: int
    tags: TagSet
    language_model: LanguageModel | None = None
    # The vectors that the words started from. The last words are not in training, and have no row.
    vectors: np.ndarray | None = None
    untrained: int = 0

    @classmethod
    def fit(cls, tokens: Sentences, tags: Sentences) -> Features:
        every = [normalised(token) for token in itertools.chain(*tokens)]
        words = Vocabulary.fit(collections.Counter(map(str.lower, every)), _MOST_WORDS)
        characters = Vocabulary.fit(collections.Counter(_EDGE.join(every)), None, 2)
        longest = int(min(np.quantile(list(map(len, every)), 0.99) + 1, _MOST_CHARACTERS))
        return cls(words, characters, longest, TagSet.fit(tags))

    def extended(self, start: Pretrained) -> Features:
        # As large as the numbers of a new `Embedding`.
        vectors = np.vstack([start.matrix, start.others.matrix]) / (
            SPREAD * start.matrix.shape[1] ** 0.5
        )
        words, untrained = (
            Vocabulary([*self.words.known, *start.others.words]),
            len(start.others.words),
        )
        return dataclasses.replace(self, words=words, vectors=vectors, untrained=untrained)

    def encode(self, sentences: Sentences) -> tuple[Ragged, Any]:
        """The tokens as codes, and a function from padded codes to `Inputs`."""
        index: dict[str, int] = collections.defaultdict(lambda: len(index) + 1)
        codes = Ragged.of([[index[token] for token in tokens] for tokens in sentences])
        words = np.array([PADDING, *(self.words.ids.get(plain(t), UNKNOWN) for t in index)], "i")
        spellings = Ragged.of([[], *map(self._spelling, index)]).padded(self.longest + 2)
        spellings = spellings.astype(np.min_scalar_type(len(self.characters)))
        pieces = self.language_model and self.language_model.pieces(list(index))

        def inputs(padded: np.ndarray) -> Inputs:
            read = pieces and laid_out(padded, Ragged(pieces.values, np.append(0, pieces.lengths)))
            return Inputs(words[padded], spellings[padded], read or None)

        return codes, inputs

    def _spelling(self, token: str) -> list[int]:
        token, half = normalised(token), self.longest // 2
        token = token if len(token) <= self.longest else token[:half] + token[half - self.longest :]
        return [self.characters.ids.get(letter, UNKNOWN) for letter in _EDGE + token + _EDGE]

    def save(self, folder: Path) -> None:
        known = {"words": self.words.known, "characters": self.characters.known}
        write_json(folder / FILE, known | {"longest": self.longest, "tags": vars(self.tags)})
        if self.language_model:
            self.language_model.save(folder)
        if self.vectors is not None:
            with replacing(folder / VECTORS) as scratch:
                np.savez(scratch, vectors=self.vectors, untrained=self.untrained)

    @classmethod
    def load(cls, folder: Path) -> Features:
        stored = read_json(folder / FILE)
        words, characters = Vocabulary(stored["words"]), Vocabulary(stored["characters"])
        tags = TagSet(**stored["tags"])
        start = dict(np.load(folder / VECTORS)) if (folder / VECTORS).exists() else {}
        return cls(words, characters, stored["longest"], tags, LanguageModel.of(folder), **start)
