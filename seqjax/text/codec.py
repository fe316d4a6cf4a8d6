"""Between lines of text and token ids, both ways, for the tasks that write text."""

import base64
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.data.ragged import Ragged
from seqjax.text import tokenizer as tokenizers
from seqjax.text.config import TextConfig
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import RESERVED, Vocabulary

FILES = (*tokenizers.FILES, "vocabulary.json")
IDS = "Places in the vocabulary, then 0 for padding. 1 is an unknown token."
LINE_END = len(RESERVED)
_MOST_TOKENS = 20_000


@dataclasses.dataclass(frozen=True)
class Codec:
    tokenizer: Tokenizer
    vocabulary: Vocabulary

    @classmethod
    def fit(
        cls, config: TextConfig, lines: Sequence[str], stored: Path | None = None
    ) -> tuple["Codec", Ragged]:
        """Also returns those lines' ids. A `stored` one is taken as it is."""
        if stored:
            codec = cls.load(stored)
            return codec, codec.encode(lines)
        tokenizer = Tokenizer.fit(config, [lines], verbatim=True)
        tokens, size = tokenizer(lines), config.vocab_size or _MOST_TOKENS
        # Subwords are limited when they are learned.
        limit = None if config.tokenizer == "subwords" else size - 1
        counts = {token: n for token, n in tokens.counts().items() if token != "\n"}
        vocabulary = Vocabulary(["\n", *Vocabulary.fit(counts, limit, config.min_count).known])
        return cls(tokenizer, vocabulary), vocabulary.encode(tokens)

    def __len__(self) -> int:
        return len(self.vocabulary)

    def encode(self, lines: Sequence[str]) -> Ragged:
        return self.vocabulary.encode(self.tokenizer(lines))

    def knows(self, lines: Sequence[str]) -> np.ndarray:
        return self.vocabulary.knows(self.tokenizer(lines))

    def decode(self, ids: Iterable[int]) -> str:
        return self.tokenizer.join(self.spelled(ids))

    def spelled(self, ids: Iterable[int]) -> list[str]:
        return [self.vocabulary.tokens[id] for id in ids if id]

    def described(self) -> dict[str, Any]:
        return describe(self.tokenizer, self.vocabulary)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.tokenizer.save(folder)
        self.vocabulary.save(folder / "vocabulary.json")

    @classmethod
    def load(cls, folder: Path) -> Codec:
        return cls(Tokenizer.load(folder), Vocabulary.load(folder / "vocabulary.json"))


def describe(tokenizer: Tokenizer, vocabulary: Vocabulary) -> dict[str, Any]:
    """For a program that has to make the same ids. A SentencePiece model is in base64."""
    settings = vars(tokenizer) | {"subwords": base64.b64encode(tokenizer.subwords).decode()}
    return {"tokenizer": settings, "vocabulary": vocabulary.tokens}


def with_line_ends(ids: Ragged) -> Ragged:
    return Ragged(np.insert(ids.values, ids.offsets[1:], LINE_END), ids.lengths + 1)
