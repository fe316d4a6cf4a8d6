"""All the texts of a run, split, with their classes numbered."""

import dataclasses
import hashlib
import zlib
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import count
from seqjax.data.config import PARTS
from seqjax.data.splits import Hashes, Split, split_parts
from seqjax.data.tables.table import merge_spellings, plain_label
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.reading import MOST_CLASSES, Labelled
from seqjax.text.tokenizer import Tokenizer, Tokens

_HELD_OUT = 0.2


class Texts:
    """Texts that remember how each tokenizer cut them, since a model and a baseline often agree."""

    def __init__(self, texts: list[str]) -> None:
        self.texts, self._cut = texts, dict[Tokenizer, Tokens]()

    def tokens(self, tokenizer: Tokenizer) -> Tokens:
        if tokenizer not in self._cut:
            self._cut[tokenizer] = tokenizer(self.texts)
        return self._cut[tokenizer]


@dataclasses.dataclass(frozen=True)
class Corpus:
    texts: Texts
    keys: Hashes
    labels: Int[np.ndarray, " text"]
    # The classes that training has come first. Held-out texts may have others.
    names: list[str]
    classes: int
    split: Split
    notes: list[str]
    views: dict[tuple, Any] = dataclasses.field(default_factory=dict)

    def texts_of(self, part: str) -> list[str]:
        return [self.texts.texts[row] for row in self.split[part]]

    def digest(self, *parts: str) -> str:
        """Equal for equal splits, in whatever order or form their rows were given."""
        rows = np.concatenate([self.split[part] for part in parts])
        sizes = [len(self.split[part]) for part in parts]
        # The keys pass over case and spacing, which a model may not.
        exact = [zlib.crc32(self.texts.texts[row].encode()) for row in rows.tolist()]
        columns = np.stack([self.keys[rows].astype("<i8"), exact, self.labels[rows]], dtype="<i8")
        return hashlib.sha256(repr((self.names, sizes)).encode() + columns.tobytes()).hexdigest()


def make_corpus(parts: dict[str, Labelled], config: SentimentConfig) -> Corpus:
    texts = [text for part in parts.values() for text in part.texts]
    spelled = pd.Index([label for part in parts.values() for label in part.labels])
    codes, names = merge_spellings(*pd.factorize(spelled, sort=True))
    if len(names) > min(MOST_CLASSES, max(len(texts) / 2, 2)):
        raise UserError(
            f"{len(texts):,} texts have {len(names):,} different labels ({listing(names, 3)}). "
            f"Classes must repeat, and be at most {MOST_CLASSES:,}. Is --label the right column?"
        )
    notes = [line for part in parts.values() for line in part.notes]
    given = {name: part.texts for name, part in parts.items()}
    keys, split = split_parts(given, config, _HELD_OUT, notes, codes)
    trained = set(codes[split["train"]])
    if len(trained) < 2:
        raise UserError(f"The training texts all have the label {names[trained.pop()]}. Give two.")
    order = sorted(range(len(names)), key=lambda c: (c not in trained, _natural(names[c])))
    labels, ordered = np.argsort(order)[codes].astype(np.int32), [names[c] for c in order]
    for part in PARTS[1:]:
        notes += unseen_classes(labels[split[part]], ordered, len(trained), f"the {part} data")
    return Corpus(Texts(texts), keys, labels, ordered, len(trained), split, notes)


def number_labels(labels: list[str], classes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each label's place among a run's classes, and those with any new ones after them."""
    names = {plain_label(name): name for name in classes}
    plain = {label: plain_label(label) for label in dict.fromkeys(labels)}
    for label, name in plain.items():
        names.setdefault(name, label)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[plain[label]] for label in labels]), list(names.values())


def unseen_classes(labels: np.ndarray, names: list[str], classes: int, where: str) -> list[str]:
    """A note on labels that training never saw. If most are such, they are spelled differently."""
    unseen = labels[labels >= classes]
    new = listing(names[label] for label in np.unique(unseen))
    if 2 * len(unseen) > len(labels):
        raise UserError(
            f"Most of {where} is labelled {new}, but training has {listing(names[:classes])}. "
            "Use the same labels."
        )
    line = f"training has no class {new}, so {count(len(unseen), 'text')} of {where} must be wrong"
    return [line] * bool(len(unseen))


def _natural(name: str) -> tuple[Any, ...]:
    return (0, int(name), name) if name.removeprefix("-").isdecimal() else (1, 0, name.casefold())
