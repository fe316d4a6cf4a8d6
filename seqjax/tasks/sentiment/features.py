"""What a model sees of a text: a bag of n-grams, or a sequence of tokens."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from seqjax.base.errors import UserError
from seqjax.base.files import replacing
from seqjax.data.blocks import in_blocks
from seqjax.data.memory import release_memory
from seqjax.data.ragged import Ragged
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.corpus import Corpus, Texts
from seqjax.text.config import TextConfig
from seqjax.text.embedding import Pretrained
from seqjax.text.ngrams import Counts, Ngrams
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import Vocabulary
from seqjax.text.weighting import fit_weights, weighted

_WORD_LENGTH = 8
_MOST_TOKENS = 30_000
_ENTRIES_A_BLOCK = 1 << 17
# Longer texts have words enough, and their characters cost much and add little.
_SHORT_TEXT, _MOST_CHARACTERS = 400, 30_000_000


@dataclasses.dataclass(frozen=True)
class Sequences:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    longest: int
    # The vectors that the vocabulary started from. Its last words have no row to train.
    pretrained: np.ndarray | None = None
    untrained: int = 0

    @classmethod
    def fit(cls, config: SentimentConfig, corpus: Corpus) -> Sequences:
        tokenizer = Tokenizer.fit(config, [corpus.texts_of("train")])
        size = config.vocab_size or (None if config.model == "bow" else _MOST_TOKENS)
        counts = corpus.texts.tokens(tokenizer).rows(corpus.split["train"]).counts()
        vocabulary = Vocabulary.fit(counts, size, config.min_count)
        return cls(tokenizer, vocabulary, config.max_length)

    def __len__(self) -> int:
        return len(self.vocabulary) - self.untrained

    def __call__(self, texts: Texts, dtype: Any = np.int32) -> Ragged:
        return self.vocabulary.encode(texts.tokens(self.tokenizer), dtype).truncated(self.longest)

    def extended(self, start: Pretrained) -> Sequences:
        vocabulary = Vocabulary([*self.vocabulary.known, *start.others.words])
        vectors = np.vstack([start.matrix, start.others.matrix])
        return Sequences(self.tokenizer, vocabulary, self.longest, vectors, len(start.others.words))

    def knows(self, texts: Texts) -> np.ndarray:
        return self.vocabulary.knows(texts.tokens(self.tokenizer))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.tokenizer.save(folder)
        self.vocabulary.save(folder / "vocabulary.json")
        if self.pretrained is not None:
            with replacing(folder / "pretrained.npz") as scratch:
                np.savez(scratch, vectors=self.pretrained, untrained=self.untrained)

    @classmethod
    def load(cls, folder: Path, config: SentimentConfig) -> Sequences:
        vocabulary = Vocabulary.load(folder / "vocabulary.json")
        plain = cls(Tokenizer.load(folder), vocabulary, config.max_length)
        if not (folder / "pretrained.npz").exists():
            return plain
        with np.load(folder / "pretrained.npz") as arrays:
            return dataclasses.replace(
                plain, pretrained=arrays["vectors"], untrained=int(arrays["untrained"])
            )


@dataclasses.dataclass(frozen=True)
class View:
    """The n-grams of one kind of token. Each view of a text is weighted and scaled by itself."""

    sequences: Sequences
    ngrams: Ngrams
    weights: np.ndarray

    @classmethod
    def fit(
        cls, config: SentimentConfig, corpus: Corpus, longest: int, most: int
    ) -> tuple["View", Counts]:
        sequences, train = Sequences.fit(config, corpus), corpus.split["train"]
        ids = sequences(corpus.texts, np.min_scalar_type(len(sequences)))
        ngrams = Ngrams.fit(ids[train], longest, most, config.min_count)
        release_memory()
        counts = ngrams.count(ids)
        weights = fit_weights(config.weighting, counts, train, corpus.labels_of("train"))
        return cls(sequences, ngrams, weights), counts


@dataclasses.dataclass(frozen=True)
class Bags:
    weighting: str
    views: dict[str, View]

    @classmethod
    def fit(cls, config: SentimentConfig, corpus: Corpus, most: int) -> tuple["Bags", "Features"]:
        """Also returns the features of all the corpus. A view has at most `most` n-grams."""
        views, counts, fitted = {}, [], corpus.views
        for name, (settings, longest) in _views(config).items():
            # A model often has a view that the baseline needs too.
            names = "weighting", "max_length", *TextConfig.names()
            key = longest, most, *(getattr(settings, name) for name in names)
            if key not in fitted:
                fitted[key] = View.fit(settings, corpus, longest, most)
                release_memory()
            views[name], found = fitted[key]
            counts.append(found)
        bags = cls(config.weighting, views)
        return bags, Features(bags, counts, np.arange(len(corpus.labels)))

    def __len__(self) -> int:
        return sum(len(view.ngrams) for view in self.views.values())

    def __call__(self, texts: Texts) -> Features:
        counts = [view.ngrams.count(view.sequences(texts)) for view in self.views.values()]
        return Features(self, counts, np.arange(len(texts.texts)))

    @property
    def weights(self) -> np.ndarray:
        """Of each feature."""
        return np.concatenate([view.weights for view in self.views.values()])

    def names(self, columns: Iterable[int]) -> Iterator[str]:
        """N-grams of characters are in quotes, since they may have spaces."""
        for column in columns:
            for view in self.views.values():
                if 0 <= column < len(view.ngrams):
                    tokens = [
                        view.sequences.vocabulary.tokens[id] for id in view.ngrams.ids_of(column)
                    ]
                    are_characters = view.sequences.tokenizer.kind == "characters"
                    yield f"“{''.join(tokens)}”" if are_characters else " ".join(tokens)
                column -= len(view.ngrams)

    def knows(self, texts: Texts) -> np.ndarray:
        return next(iter(self.views.values())).sequences.knows(texts)

    def save(self, folder: Path) -> None:
        for name, view in self.views.items():
            view.sequences.save(folder / name)
            with replacing(folder / name / "ngrams.npz") as scratch:
                np.savez(scratch, *view.ngrams.keys, weights=view.weights)

    @classmethod
    def load(cls, folder: Path, config: SentimentConfig) -> Bags:
        views = {}
        for name, (settings, longest) in _views(config).items():
            with np.load(folder / name / "ngrams.npz") as arrays:
                ngrams = Ngrams([arrays[f"arr_{length}"] for length in range(longest)])
                sequences = Sequences.load(folder / name, settings)
                views[name] = View(sequences, ngrams, arrays["weights"])
        return cls(config.weighting, views)


@dataclasses.dataclass(frozen=True)
class Features:
    """The bags of some texts. They become a weighted matrix only a block at a time."""

    bags: Bags
    counts: list[Counts]
    rows: np.ndarray

    def __getitem__(self, rows: Any) -> Features:
        return dataclasses.replace(self, rows=self.rows[rows])

    @property
    def lengths(self) -> np.ndarray:
        return np.sum([counts.ngrams.lengths[self.rows] for counts in self.counts], axis=0)

    def matrix(self) -> sparse.csr_array:
        pairs = zip(self.counts, self.bags.views.values(), strict=True)
        kind = self.bags.weighting
        matrices = [
            weighted(kind, counts.matrix(self.rows), view.weights) for counts, view in pairs
        ]
        return sparse.hstack(matrices, format="csr") if matrices[1:] else matrices[0]

    def blocks(self, work: Callable[[sparse.csr_array], Any]) -> Iterator[Any]:
        return in_blocks(lambda rows: work(self[rows].matrix()), self.lengths, _ENTRIES_A_BLOCK)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self.blocks(lambda matrix: matrix @ weights)))


def most_ngrams(usual: int, width: int, most_weights: int) -> int:
    """For each of two views. With many classes there are fewer, to fit in memory."""
    return min(usual, most_weights // (2 * width))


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
    longest = config.max_length * (1 if config.tokenizer == "characters" else _WORD_LENGTH)
    characters = dataclasses.replace(
        config, tokenizer="characters", strip_punctuation=False, max_length=min(longest, 10**6)
    )
    both = {"tokens": (config, config.ngrams), "characters": (characters, config.char_ngrams)}
    return {name: view for name, view in both.items() if view[1]}
