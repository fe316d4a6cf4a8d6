"""From labels as they are written to numbers: one class a text, a rating, or any number of classes.

The labels of texts are a class's number for each, or for several a text, a matrix of 0 and 1.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import count
from seqjax.data.tables.table import merge_spellings, plain_label, plain_name

MOST_CLASSES = 1000
# A cell's text, or the labels that it lists.
type Label = str | tuple[str, ...]
_SEPARATOR = re.compile(r"\s*[,;|，；、]\s*")
_RATING = re.compile(r"(?i)([-+]?\d+(?:[.,]\d+)?) ?(stars?|ดาว|星|分|/ ?\d+)?")
_RATING_COLUMN = re.compile(r"\b(stars?|ratings?|score|grade|overall)\b|คะแนน|ดาว|评分|星级|分数")


def type_of(labels: Sequence[Label], column: str) -> str:
    """Numbers alone are no sign of an order, since classes are often just numbered."""
    distinct = set(labels)
    if any(isinstance(label, tuple) and len(label) != 1 for label in distinct):
        return "multilabel"
    ratings = [_RATING.fullmatch(single(label)) for label in distinct]
    if all(ratings):
        is_named = _RATING_COLUMN.search(plain_name(column).replace("_", " "))
        has_units = any(found and found[2] for found in ratings)
        if is_named or has_units:
            return "ordinal" if len(distinct) > 2 else "multiclass"
    # A name such as "Arts, Crafts" is one class, unless its parts also come in other company.
    sets = {frozenset(map(plain_label, several(label))) for label in distinct}
    times = collections.Counter(itertools.chain(*sets))
    shared = [all(times[part] > 1 for part in parts) for parts in sets if len(parts) > 1]
    return "multilabel" if 2 * sum(shared) > len(shared) else "multiclass"


def single(label: Label) -> str:
    return label if isinstance(label, str) else ", ".join(label)


def several(label: Label) -> tuple[str, ...]:
    return tuple(filter(None, _SEPARATOR.split(label))) if isinstance(label, str) else label


def class_names(labels: Sequence[Label], label_type: str) -> list[str]:
    """Each under its commonest spelling."""
    every = (
        itertools.chain(*map(several, labels))
        if label_type == "multilabel"
        else map(single, labels)
    )
    spellings = merge_spellings(*pd.factorize(pd.Index(list(every)), sort=True))[1]
    names = list({_key(name, label_type): name for name in spellings}.values())
    if len(names) > min(MOST_CLASSES, max(len(labels) / 2, 2)):
        raise UserError(
            f"{len(labels):,} texts have {len(names):,} different labels ({listing(names, 3)}). "
            f"Classes must repeat, and be at most {MOST_CLASSES:,}. Is --label the right column?"
        )
    return names


def numbered(
    labels: Sequence[Label], classes: Sequence[str], label_type: str
) -> tuple[np.ndarray, list[str]]:
    """The labels by their places among `classes`, and those classes with any new ones after."""
    places, names = {_key(name, label_type): i for i, name in enumerate(classes)}, list(classes)
    codes, distinct = pd.factorize(pd.Series(labels, dtype=object))
    sets = [several(label) if label_type == "multilabel" else [single(label)] for label in distinct]
    for name in itertools.chain(*sets):
        if places.setdefault(_key(name, label_type), len(names)) == len(names):
            names.append(name)
    members = [[places[_key(name, label_type)] for name in some] for some in sets]
    if label_type != "multilabel":
        return np.array(members, np.int32)[codes, 0], names
    table = np.zeros((len(sets), len(names)), np.int8)
    for row, some in enumerate(members):
        table[row, some] = 1
    return table[codes], names


def _key(name: str, label_type: str) -> str | float:
    """As ratings, 1 and 1.0 and "1 star" are one."""
    found = label_type == "ordinal" and _RATING.fullmatch(name)
    return float(found[1].replace(",", ".")) if found else plain_label(name)


def sizes_of(labels: np.ndarray, classes: int) -> np.ndarray:
    """The texts in each class."""
    return labels.sum(0) if labels.ndim > 1 else np.bincount(labels, minlength=classes)


def values_of(names: Sequence[str], order: Sequence[str]) -> np.ndarray:
    """What ordered labels stand for: their places in `order`, or else the numbers that they are."""
    places = {plain_label(name): place for place, name in enumerate(order)}

    def value(name: str) -> float:
        if plain_label(name) in places:
            return places[plain_label(name)]
        if not order and isinstance(number := _key(name, "ordinal"), float):
            return number
        raise UserError(
            f"The label {name} has no place in the order. List all, as in --order=bad,fair,good."
        )

    return np.array([value(name) for name in names], float)


def unseen_classes(labels: np.ndarray, names: list[str], classes: int, where: str) -> list[str]:
    """A note on labels that training never saw. If most are such, they are spelled differently."""
    sizes = sizes_of(labels, len(names))
    unseen, new = (
        sizes[classes:].sum(),
        listing(n for n, size in zip(names[classes:], sizes[classes:], strict=True) if size),
    )
    if 2 * unseen > sizes.sum():
        raise UserError(
            f"Most of {where} is labelled {new}, but training has {listing(names[:classes])}. "
            "Use the same labels."
        )
    line = f"training has no class {new}, so {count(unseen, 'text')} of {where} must be wrong"
    return [line] if unseen else []


def natural(name: str) -> tuple[Any, ...]:
    return (0, int(name), name) if name.removeprefix("-").isdecimal() else (1, 0, name.casefold())
