"""All the texts of a run, split, with their classes numbered."""

import dataclasses
import hashlib
import zlib
from typing import Any

import numpy as np
from jaxtyping import Int

from seqjax.base.errors import UserError, listing
from seqjax.data.config import PARTS
from seqjax.data.splits import Hashes, Split, split_parts
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.labels import (
    class_names,
    natural,
    numbered,
    sizes_of,
    type_of,
    unseen_classes,
    values_of,
)
from seqjax.tasks.sentiment.reading import Labelled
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
    labels: Int[np.ndarray, "text *class"]
    label_type: str
    # The classes that training has come first. Held-out texts may have others.
    names: list[str]
    classes: int
    # Of ordered classes, the numbers that they stand for.
    values: np.ndarray | None
    split: Split
    notes: list[str]
    views: dict[tuple, Any] = dataclasses.field(default_factory=dict)

    def labels_of(self, part: str) -> np.ndarray:
        """For training, without the columns of the classes that it lacks."""
        labels = self.labels[self.split[part]]
        return labels[:, : self.classes] if labels.ndim > 1 and part == "train" else labels

    def texts_of(self, part: str) -> list[str]:
        return [self.texts.texts[row] for row in self.split[part]]

    def digest(self, *parts: str) -> str:
        """Equal for equal splits, in whatever order or form their rows were given."""
        rows = np.concatenate([self.split[part] for part in parts])
        sizes = [len(self.split[part]) for part in parts]
        # The keys pass over case and spacing, which a model may not.
        exact = [zlib.crc32(self.texts.texts[row].encode()) for row in rows.tolist()]
        labels = self.labels[rows] if self.labels.ndim == 1 else np.packbits(self.labels[rows], 1).T
        columns = np.vstack([self.keys[rows].astype("<i8"), exact, labels], dtype="<i8")
        return hashlib.sha256(repr((self.names, sizes)).encode() + columns.tobytes()).hexdigest()


def make_corpus(parts: dict[str, Labelled], config: SentimentConfig) -> Corpus:
    texts = [text for part in parts.values() for text in part.texts]
    written = [label for part in parts.values() for label in part.labels]
    label_type = config.label_type or (
        "ordinal" if config.order else type_of(written, parts["train"].label_column)
    )
    labels, names = numbered(written, class_names(written, label_type), label_type)
    notes = [line for part in parts.values() for line in part.notes]
    given = {name: part.texts for name, part in parts.items()}
    keys, split = split_parts(given, config, _HELD_OUT, notes, labels if labels.ndim == 1 else None)
    is_trained = sizes_of(labels[split["train"]], len(names)) > 0
    if is_trained.sum() < 2:
        only = listing(np.array(names)[is_trained]) or "none"
        raise UserError(f"The training texts all have the label {only}. Give two.")
    ranks: Any = (
        values_of(names, config.order) if label_type == "ordinal" else list(map(natural, names))
    )
    order = sorted(range(len(names)), key=lambda c: (not is_trained[c], ranks[c]))
    labels = np.argsort(order)[labels].astype(np.int32) if labels.ndim == 1 else labels[:, order]
    names, classes = [names[c] for c in order], int(is_trained.sum())
    for part in PARTS[1:]:
        notes += unseen_classes(labels[split[part]], names, classes, f"the {part} data")
    values = ranks[order] if label_type == "ordinal" else None
    return Corpus(Texts(texts), keys, labels, label_type, names, classes, values, split, notes)
