"""Cuts texts into tokens.

Arrow splits the texts at white space and finds the distinct chunks. Python then looks at each
distinct chunk once, however often it occurs.
"""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqjax.base import migration
from seqjax.base.files import explaining_damage, read_json, replacing, write_json
from seqjax.data.blocks import in_blocks
from seqjax.data.ragged import Ragged
from seqjax.text import standardise, words
from seqjax.text.config import TextConfig

FILES = ("tokenizer.json", "subwords.model")
_CHARACTERS_A_BLOCK = 1 << 23


class Tokens(NamedTuple):
    """A row for each text, of places in the list of distinct tokens."""

    codes: Ragged
    distinct: list[str]

    def rows(self, rows: Any) -> Tokens:
        return Tokens(self.codes[rows], self.distinct)

    def counts(self) -> dict[str, int]:
        codes, counts = (part.to_pylist() for part in pc.value_counts(self.codes.values).flatten())
        return {self.distinct[code]: n for code, n in zip(codes, counts, strict=True)}

    def tolist(self) -> list[list[str]]:
        return [[self.distinct[code] for code in row] for row in self.codes.tolist()]


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    kind: str = "words"
    lowercase: bool = True
    strip_punctuation: bool = True
    strip_html: bool = True
    # For text that is to be written again: full-width forms and the like stay as they are, and
    # so does the spacing between characters.
    verbatim: bool = False
    version: int = 2
    subwords: bytes = dataclasses.field(default=b"", repr=False)

    @classmethod
    def fit(
        cls, config: TextConfig, training: Iterable[Sequence[str]], verbatim: bool = False
    ) -> Tokenizer:
        """`training` yields lists of texts. Only subwords learn from them."""
        plain = cls(
            config.tokenizer,
            config.lowercase,
            config.strip_punctuation,
            config.strip_html,
            verbatim,
            config.tokenizer_version,
        )
        if config.tokenizer != "subwords":
            return plain
        from seqjax.text import subwords

        counts: collections.Counter[str] = collections.Counter()
        for texts in training:
            counts.update(plain._cut_at_spaces(texts, lambda c: plain._spaced(c).split()).counts())
        model = subwords.learn(counts, config.vocab_size)
        return dataclasses.replace(plain, subwords=model)

    def __call__(self, texts: Sequence[str]) -> Tokens:
        if self.kind == "characters":
            return self._characters(texts)
        return self._cut_at_spaces(texts, self._pieces)

    def join(self, tokens: Iterable[str]) -> str:
        """Running text from tokens."""
        if self.kind == "characters":
            return "".join(tokens)
        if self.kind == "subwords":
            return "".join(tokens).replace("\n▁", "\n").replace("▁", " ")
        return words.joined(tokens) if self.kind == "words" else " ".join(tokens)

    def save(self, folder: Path) -> None:
        settings = dataclasses.asdict(self)
        if model := settings.pop("subwords"):
            with replacing(folder / "subwords.model") as scratch:
                scratch.write_bytes(model)
        write_json(folder / "tokenizer.json", settings)

    @classmethod
    def load(cls, folder: Path) -> Tokenizer:
        with explaining_damage(folder):
            settings = migration.tokenizer(read_json(folder / "tokenizer.json"))
            if settings["kind"] == "subwords":
                settings["subwords"] = (folder / "subwords.model").read_bytes()
                _processor(settings["subwords"]).encode("")
            return cls(**settings)

    def standardised(self, text: str) -> str:
        text = standardise.without_entities(text) if self.strip_html else text
        text = unicodedata.normalize("NFC", text) if self.verbatim else standardise.normalised(text)
        return text.lower() if self.lowercase else text

    def _spaced(self, text: str) -> str:
        text = self.standardised(text)
        return (
            standardise.without_punctuation(text, self.version > 1)
            if self.strip_punctuation
            else text
        )

    def _pieces(self, chunk: str) -> list[str]:
        if self.kind == "subwords":
            return _processor(self.subwords).encode(self._spaced(chunk), out_type=str)
        # Most chunks are plain ASCII, which Arrow has put in lower case.
        chunk = chunk if chunk.isascii() and "&" not in chunk else self.standardised(chunk)
        if self.kind == "spaces":
            return chunk.split()
        return words.words(chunk, not self.strip_punctuation, self.version, self.verbatim)

    def _without_tags(self, texts: Sequence[str]) -> pa.Array:
        array = pa.array(texts, pa.large_string())
        return standardise.without_tags(array) if self.strip_html else array

    def _cut_at_spaces(self, texts: Sequence[str], pieces_of: Any) -> Tokens:
        bare = self.kind == "words" and self.strip_punctuation

        def split(rows: slice) -> tuple[Ragged, pa.Array]:
            array = self._without_tags(texts[rows])
            lists = pc.ascii_split_whitespace(pc.ascii_lower(array) if self.lowercase else array)
            chunks = lists.flatten().dictionary_encode()
            distinct = words.trimmed(chunks.dictionary) if bare else chunks.dictionary
            return Ragged(chunks.indices.to_numpy(), np.diff(lists.offsets)), distinct

        places: dict[str, int] = collections.defaultdict(lambda: len(places))
        codes_of = functools.cache(lambda chunk: [places[piece] for piece in pieces_of(chunk)])
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        blocks = [
            (in_texts, Ragged.of(list(map(codes_of, chunks.to_pylist()))))
            for in_texts, chunks in in_blocks(split, sizes, _CHARACTERS_A_BLOCK)
        ]
        every = np.ones(len(blocks), int)
        codes = in_blocks(lambda one: Ragged.expanded(*blocks[one.start]), every, 1)
        return Tokens(Ragged.stacked(list(codes)), list(places))

    def _characters(self, texts: Sequence[str]) -> Tokens:
        texts = [self._spaced(text) for text in self._without_tags(texts).to_pylist()]
        if not self.verbatim:
            texts = [" ".join(text.split()) for text in texts]
        points = np.frombuffer("".join(texts).encode("utf-32-le"), np.int32)
        found = pa.array(points).dictionary_encode()
        indices = found.indices.to_numpy().astype(np.min_scalar_type(len(found.dictionary)))
        codes = Ragged(indices, np.array([len(text) for text in texts], np.int64))
        return Tokens(codes, [chr(point) for point in found.dictionary.to_pylist()])


@functools.lru_cache(maxsize=4)
def _processor(model: bytes) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model)
