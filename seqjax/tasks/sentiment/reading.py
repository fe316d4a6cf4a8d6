"""Labelled texts from a table, a folder for each class, a folder of splits, or TFDS."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.settings import spell, split_list
from seqjax.base.terminal import count
from seqjax.data.config import SPLIT_NAMES, part_named
from seqjax.data.opening import read_text
from seqjax.data.sources import files_in, locate, visible
from seqjax.data.splits import held_out_part
from seqjax.data.tables.reading import as_frame, read_table
from seqjax.data.tables.table import Table, plain_label, plain_name
from seqjax.data.texts import column_texts, is_table, text_columns
from seqjax.tasks.sentiment import catalogue
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.labels import Label

_LABEL_NAMES = {"label", "sentiment", "category", "class", "target", "polarity", "topic", "y"}
_LABEL_NAMES |= {"ป้ายกำกับ", "หมวดหมู่", "标签", "类别", "情感"}
_BRACKETED = re.compile(r"[\[({].*[\])}]")
# A list of these has a place for each class.
_MARKS = dict.fromkeys(["0", "0.0", "False"], False) | dict.fromkeys(["1", "1.0", "True"], True)
_NO_LABEL = {"", "n/a", "#n/a", "nan", "null", "unsup"}


@dataclasses.dataclass(frozen=True)
class Labelled:
    texts: list[str]
    labels: list[Label]
    # Where they were found, if in a table.
    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    notes: tuple[str, ...] = ()


def read_parts(data: Any, config: SentimentConfig) -> dict[str, Labelled]:
    """The splits that `data` has, or all of it as train."""
    found = _sources(data)
    if "train" not in found:
        raise UserError(f"{data} has no split named train, only {listing(found)}.")
    parts = {"train": _read(found.pop("train"), config, None)}
    return parts | {name: _read(part, config, parts["train"]) for name, part in found.items()}


def read_held_out(data: Any, part: str, config: SentimentConfig, like: Labelled) -> Labelled:
    """Of a set with splits, only `part`. Columns are first sought as in `like`."""
    return _read(held_out_part(_sources(data), part, data), config, like)


def _sources(data: Any) -> dict[str, Any]:
    if isinstance(data, str) and data.startswith(catalogue.PREFIX):
        frames = catalogue.read_catalogue(data.removeprefix(catalogue.PREFIX), set(SPLIT_NAMES))
        return {SPLIT_NAMES[name]: frame for name, frame in frames.items()}
    if isinstance(data, str | Path) and (path := locate(str(data), folders=True)).is_dir():
        return _splits_in(path) or {"train": path}
    return {"train": data}


def _splits_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for entry in visible(folder):
        if entry.is_file():
            part = part_named(entry.name) if is_table(entry) else None
        else:  # Without folders of its own, it is a class that happens to have such a name.
            has_classes = any(map(Path.is_dir, visible(entry)))
            part = SPLIT_NAMES.get(entry.name.lower()) if has_classes else None
        if part and found.setdefault(part, entry) != entry:
            raise UserError(f"Both {found[part]} and {entry} could be the {part} data. Move one.")
    others = [entry for entry in visible(folder) if entry.is_dir() and entry not in found.values()]
    return found if "train" in found or not others else {}


def _read(data: Any, config: SentimentConfig, like: Labelled | None) -> Labelled:
    if isinstance(data, Path) and data.is_dir():
        return _from_folders(data, config.encoding)
    if not isinstance(data, str | Path):
        data = as_frame(data, ["text", "label"])
    table = read_table(data, config.encoding, prose=True)
    if len(table.columns) < 2:
        raise UserError(f"{table.name} has one column. It needs one of texts and one of labels.")
    texts = text_columns(table, config.text, like.text_columns if like else ())
    columns = _label_columns(table, config.label, like.label_column if like else "", texts)
    labels = _indicated(table, columns) if columns[1:] else _labels(table, columns[0])
    label = spell(columns) if columns[1:] else columns[0]
    found = Labelled(column_texts(table, texts), labels, tuple(texts), label, table.notes)
    return _complete(found, table.name)


def _labels(table: Table, column: str) -> list[Label]:
    codes, names = table.labels(column)
    if column in table.listed or all(_BRACKETED.fullmatch(name) for name in names):
        lists, is_given = table.lists(column, _listed), table.frame[column].notna().tolist()
        given = list(itertools.compress(lists, is_given))
        if (
            len({len(cell) for cell in given}) == 1
            and given[0][1:]
            and set(itertools.chain(*given)) <= _MARKS.keys()
        ):
            lists = [
                [str(place) for place, mark in enumerate(cell) if _MARKS[mark]] for cell in lists
            ]
        # An empty list is a text without classes, and an empty cell one that nobody has labelled.
        return [tuple(cell) if yes else "" for cell, yes in zip(lists, is_given, strict=True)]
    return np.array([*names, ""], object)[codes].tolist()


def _listed(text: str) -> list[str]:
    return [item for part in text[1:-1].split(",") if (item := part.strip(" '\""))]


def _indicated(table: Table, columns: list[str]) -> list[Label]:
    """From a column of 0 and 1 for each class. A row with any other number has no label."""
    marks, names = np.stack([table.numbers(column) for column in columns], 1), np.array(columns)
    return [tuple(names[row == 1].tolist()) if set(row) <= {0, 1} else "" for row in marks]


def _label_columns(table: Table, asked: str, remembered: str, texts: list[str]) -> list[str]:
    others = [column for column in table.columns if column not in texts]
    if not asked and len(before := split_list(remembered)) > 1:
        asked = remembered if set(map(plain_name, before)) <= set(map(plain_name, others)) else ""
    if asked:
        if set(found := table.find_all(split_list(asked), "label")) & set(texts):
            raise UserError(f"{asked} cannot be both the text and the label. Give --text too.")
        return list(found)
    few = [c for c in others if 1 < table.frame[c].nunique() <= min(len(table.frame) / 2, 100)]
    for candidates in (
        [column for column in others if plain_name(column) == plain_name(remembered)],
        [column for column in others if plain_name(column).removesuffix("s") in _LABEL_NAMES],
        others if len(others) == 1 else few,
    ):
        if len(candidates) == 1:
            return candidates
        if candidates:
            break
    raise UserError(
        f"Say which column of {table.name} holds the labels, with --label, or name a column of 0 "
        "and 1 for each class. It has "
        f"{listing(others, 20)}."
    )


def _from_folders(folder: Path, encoding: str) -> Labelled:
    classes = [entry for entry in visible(folder) if entry.is_dir() and entry.name != "unsup"]
    files = [(file, entry.name) for entry in classes for file in files_in(entry)]
    if not files:
        raise UserError(
            f"{folder} has neither a folder of texts for each class, nor splits such as train.csv."
        )
    texts = [read_text(file, encoding).strip() for file, _ in files]
    return _complete(Labelled(texts, [label for _, label in files]), str(folder))


def _complete(found: Labelled, name: str) -> Labelled:
    """Without the rows that lack a text or a label."""
    names = {label for label in found.labels if isinstance(label, str)}
    missing = {label for label in names if plain_label(label) in _NO_LABEL}
    # R writes NA for nothing, but among codes such as EU it is a class.
    missing |= set() if all(re.fullmatch("[A-Z]{2}", n) for n in names - missing) else {"NA"}
    has_label = np.array([label not in missing for label in found.labels])
    has_text = np.array([bool(text) for text in found.texts])
    kept = np.flatnonzero(has_label & has_text)
    if not len(kept):
        raise UserError(f"{name} has no row with both a text and a label.")
    lacking = {"label": (~has_label).sum(), "text": (has_label & ~has_text).sum()}
    notes = [f"left out {count(n, 'row')} without a {what}" for what, n in lacking.items() if n]
    return dataclasses.replace(
        found,
        texts=[found.texts[row] for row in kept],
        labels=[found.labels[row] for row in kept],
        notes=tuple(f"{name}: {line}" for line in (*found.notes, *notes)),
    )
