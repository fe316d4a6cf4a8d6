"""What a model sees of a text: a bag of n-grams, or a sequence of tokens."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from seqjax.data.ragged import Ragged
from seqjax.errors import UserError
from seqjax.files import replacing
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.corpus import Corpus, Texts
from seqjax.text.config import TextConfig
from seqjax.text.ngrams import Ngrams
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import Vocabulary
from seqjax.text.weighting import fit_weights, weighted

_WORD_LENGTH = 8
_MOST_TOKENS, _MOST_NGRAMS = 30_000, 500_000
# Longer texts have words enough, and their characters cost much and add little.
_SHORT_TEXT, _MOST_CHARACTERS = 400, 30_000_000


@dataclasses.dataclass(frozen=True)
class Sequences:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    longest: int

    @classmethod
    def fit(cls, config: SentimentConfig, corpus: Corpus) -> "Sequences":
        tokenizer = Tokenizer.fit(config, [corpus.texts_of("train")])
        size = config.vocab_size or (None if config.model == "bow" else _MOST_TOKENS)
        counts = corpus.texts.tokens(tokenizer).rows(corpus.split["train"]).counts()
        vocabulary = Vocabulary.fit(counts, size, config.min_count)
        return cls(tokenizer, vocabulary, config.max_length or 1)

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __call__(self, texts: Texts) -> Ragged:
        return self.vocabulary.encode(texts.tokens(self.tokenizer)).truncated(self.longest)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.tokenizer.save(folder)
        self.vocabulary.save(folder / "vocabulary.json")

    @classmethod
    def load(cls, folder: Path, config: SentimentConfig) -> "Sequences":
        vocabulary = Vocabulary.load(folder / "vocabulary.json")
        return cls(Tokenizer.load(folder), vocabulary, config.max_length or 1)


@dataclasses.dataclass(frozen=True)
class View:
    """The n-grams of one kind of token. Each view of a text is weighted and scaled by itself."""

    sequences: Sequences
    ngrams: Ngrams
    weights: np.ndarray

    @classmethod
    def fit(cls, config: SentimentConfig, corpus: Corpus, longest: int) -> tuple["View", Any]:
        sequences, train = Sequences.fit(config, corpus), corpus.split["train"]
        ids, most = sequences(corpus.texts), config.vocab_size or _MOST_NGRAMS
        ngrams = Ngrams.fit(ids[train], longest, most, config.min_count)
        counts = ngrams.count(ids)
        weights = fit_weights(config.weighting, counts[train], corpus.labels[train])
        return cls(sequences, ngrams, weights), weighted(config.weighting, counts, weights)


@dataclasses.dataclass(frozen=True)
class Bags:
    weighting: str
    views: dict[str, View]

    @classmethod
    def fit(cls, config: SentimentConfig, corpus: Corpus) -> tuple["Bags", sparse.csr_array]:
        """Also returns the features of all the corpus."""
        views, matrices = {}, []
        for name, (settings, longest) in _views(config).items():
            # A model often has a view that the baseline needs too.
            names = "weighting", "max_length", *TextConfig.names()
            key = longest, *(getattr(settings, name) for name in names)
            if key not in corpus.views:
                corpus.views[key] = View.fit(settings, corpus, longest)
            views[name], matrix = corpus.views[key]
            matrices.append(matrix)
        return cls(config.weighting, views), _side_by_side(matrices)

    def __len__(self) -> int:
        return sum(len(view.ngrams) for view in self.views.values())

    def __call__(self, texts: Texts) -> sparse.csr_array:
        counted = ((v.ngrams.count(v.sequences(texts)), v.weights) for v in self.views.values())
        return _side_by_side([weighted(self.weighting, *pair) for pair in counted])

    def save(self, folder: Path) -> None:
        for name, view in self.views.items():
            view.sequences.save(folder / name)
            with replacing(folder / name / "ngrams.npz") as scratch:
                np.savez(scratch, *view.ngrams.keys, weights=view.weights)

    @classmethod
    def load(cls, folder: Path, config: SentimentConfig) -> "Bags":
        views = {}
        for name, (settings, longest) in _views(config).items():
            with np.load(folder / name / "ngrams.npz") as arrays:
                ngrams = Ngrams([arrays[f"arr_{length}"] for length in range(longest)])
                sequences = Sequences.load(folder / name, settings)
                views[name] = View(sequences, ngrams, arrays["weights"])
        return cls(config.weighting, views)


def default_char_ngrams(config: SentimentConfig, corpus: Corpus) -> int:
    sizes = [len(text) for text in corpus.texts_of("train")]
    short = np.mean(sizes) < _SHORT_TEXT and sum(sizes) < _MOST_CHARACTERS
    return 4 if config.ngrams == 0 or short and config.tokenizer != "characters" else 0


def require_features(features: Bags | Sequences) -> None:
    if not (len(features) if isinstance(features, Bags) else features.vocabulary.known):
        raise UserError(
            "No token is as common in training as --min_count. Lower it, or give more text."
        )


def _views(config: SentimentConfig) -> dict[str, tuple[SentimentConfig, int]]:
    """Each view's settings, and its longest n-gram."""
    longest = (config.max_length or 1) * (1 if config.tokenizer == "characters" else _WORD_LENGTH)
    characters = dataclasses.replace(
        config, tokenizer="characters", strip_punctuation=False, max_length=min(longest, 10**6)
    )
    both = {"tokens": (config, config.ngrams), "characters": (characters, config.char_ngrams or 0)}
    return {name: view for name, view in both.items() if view[1]}


def _side_by_side(matrices: list[sparse.csr_array]) -> sparse.csr_array:
    return sparse.hstack(matrices, format="csr") if matrices[1:] else matrices[0]
