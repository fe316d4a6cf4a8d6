"""Sentences with a tag for each token, from CoNLL-U, a column file or a table."""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.data.config import part_named
from seqjax.data.opening import kind_of, lines_of, read_text, text_blocks
from seqjax.data.sources import locate, visible
from seqjax.data.tables.reading import KINDS, as_frame, read_table
from seqjax.data.tables.table import Table, plain_name

COLUMN_FILES = (".conllu", ".conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_TOKENS = re.compile(r"(token|word|form)s?|คำ|词")
_TAGS = re.compile(r"(.*[ _])?(tag|label|ner|u?pos)s?|ป้ายกำกับ|标签")
_SENTENCE = re.compile(r"sent(ence)?([ _]?(id|idx|#|number))?")


class Tagged(NamedTuple):
    tokens: list[list[str]]
    tags: list[list[str]]
    # The column of the tags.
    label: str


def files_by_part(data: Any) -> dict[str, Any]:
    """A folder's splits, or else all the data as train."""
    if not isinstance(data, str | Path) or not (path := locate(str(data), folders=True)).is_dir():
        return {"train": data}
    found: dict[str, Path] = {}
    for file in (f for f in visible(path) if f.is_file() and part_named(f.name)):
        part = part_named(file.name) or ""
        # Treebanks also have each split as plain text.
        rivals = {kind_of(f) in COLUMN_FILES: f for f in (found.get(part, file), file)}
        if part in found and len(rivals) == 1:
            raise UserError(f"Both {found[part]} and {file} could be the {part} data. Move one.")
        found[part] = rivals[max(rivals)]
    if "train" not in found:
        raise UserError(f"{data} has no file with train in its name. Give a file.")
    return found


def read_tagged(
    data: Any, encoding: str, text: str, label: str, is_preferred: Callable[[Collection], bool]
) -> Tagged:
    """`text` and `label` name columns. Else the tags are the last that `is_preferred`, if any."""
    if isinstance(data, str | Path) and _is_column_file(path := locate(str(data)), encoding):
        name, (columns, rows) = path.name, _column_file(path, encoding)
    else:
        data = data if isinstance(data, str | Path) else as_frame(data, ["tokens", "tags"])
        table = read_table(data, encoding, prose=True)
        name, (columns, rows) = table.name, _table_columns(table)
    if len(columns) < 2:
        raise UserError(f"{name} has one column. It needs one of tokens and one of tags.")
    text = _column(text, "text", name, columns) or _token_column(columns)
    named = [column for column in columns if _TAGS.fullmatch(column) and column != text]
    others = named or [column for column in columns if column != text]
    preferred = [c for c in others if is_preferred(set(itertools.chain(*columns[c])))]
    preferred += ["upos"] if "upos" in others and not preferred else []
    if not label and not preferred and named[1:]:
        raise UserError(f"Say which column of {name} has the tags, with --label: {listing(named)}.")
    label = _column(label, "label", name, columns) or (preferred or others)[-1]
    if label == text:
        raise UserError(f"Column {label} of {name} cannot be both the tokens and the tags.")
    for row, tokens, tags in zip(rows, columns[text], columns[label], strict=False):
        if len(tokens) != len(tags) or "" in tags:
            raise UserError(
                f"{name}, row {row}: the sentence has {len(tokens)} tokens in column {text}, and "
                f"{sum(map(bool, tags))} tags in column {label}."
            )
    return Tagged([s for s in columns[text] if s], [s for s in columns[label] if s], label)


def read_tokens(path: Path, encoding: str) -> list[list[str]]:
    columns = _column_file(path, encoding)[0]
    return columns[_token_column(columns)]


def _column(asked: str, flag: str, name: str, columns: dict) -> str:
    by_number = {str(number): column for number, column in enumerate(columns, 1)}
    if (found := by_number.get(asked, plain_name(asked))) and found not in columns:
        raise UserError(f"{name} has no column {asked} (--{flag}). It has {listing(columns)}.")
    return found


def _token_column(columns: dict[str, list[list[str]]]) -> str:
    """By its name, or else the first that is not a number or an id of a whole sentence."""
    longest = {name: max(map(len, cells)) for name, cells in columns.items()}
    named = [name for name in columns if _TOKENS.fullmatch(name)]
    wordy = [
        name
        for name, cells in columns.items()
        if 2 * longest[name] > max(longest.values())
        and not all(map(str.isdecimal, itertools.chain(*cells)))
    ]
    return [*named, *wordy, *columns][0]


def _is_column_file(path: Path, encoding: str) -> bool:
    """With tabs, it is one if most lines have no list and no run of words."""
    if kind_of(path) in KINDS and kind_of(path) not in (".tsv", ".tab"):
        return False
    lines = [line for line in lines_of(next(text_blocks(path, encoding), "")) if line.strip()]
    with_lists = [line for line in lines if "\t" in line and re.search(r"\S \S|\[.+]$", line)]
    is_long = any(_SENTENCE.fullmatch(plain_name(cell)) for cell in "".join(lines[:1]).split("\t"))
    return kind_of(path) in COLUMN_FILES or 2 * len(with_lists) <= len(lines) and not is_long


def _column_file(path: Path, encoding: str) -> tuple[dict[str, list[list[str]]], list[int]]:
    """Each column by sentence, and the line at which each sentence starts."""
    lines = lines_of(read_text(path, encoding))
    has_tabs = 2 * sum("\t" in line for line in lines) > sum(map(bool, lines))
    # A token may be a space, so only ASCII's spaces part columns, and beside tabs none do.
    rows = [re.split("\t" if has_tabs else "[ \t]+", line.rstrip(" \t")) for line in lines]
    widths = collections.Counter(len(row) for row in rows if row != [""])
    if not widths:
        raise UserError(f"{path.name} is empty.")
    width = widths.most_common(1)[0][0]
    sentences = list(_sentences(rows, width, path.name))
    if not sentences:
        raise UserError(f"{path.name} has no sentences.")
    names = [plain_name(cell) for cell in sentences[0][0][1]]
    if any(map(_TOKENS.fullmatch, names)) and any(map(_TAGS.fullmatch, names)):
        sentences = [s for s in (sentences[0][1:], *sentences[1:]) if s]
    elif width == len(_CONLLU) and names[0] == "1":
        names = list(_CONLLU)
    else:
        names = [str(number) for number in range(1, width + 1)]
    columns = {
        name: [[row[place].strip() or row[place] for _, row in s] for s in sentences]
        for place, name in enumerate(names)
    }
    return columns, [sentence[0][0] for sentence in sentences]


def _sentences(rows: list[list[str]], width: int, name: str) -> Iterator[list[tuple[int, list]]]:
    sentence: list[tuple[int, list]] = []
    for number, row in enumerate([*rows, [""]], 1):
        is_comment = row[0].startswith("#") and (len(row) != width or "=" in row[1:])
        # CoNLL-U has lines for contractions and for words that are left unsaid.
        is_no_token = width == len(_CONLLU) and re.fullmatch(r"\d+[-.]\d+", row[0])
        if not "".join(row).strip() or row[0] == "-DOCSTART-":
            yield from [sentence] if sentence else []
            sentence = []
        elif len(row) == width and not is_comment and not is_no_token:
            sentence.append((number, row))
        elif len(row) != width and not is_comment and number > 1:  # The first may be a title.
            raise UserError(
                f"{name}, line {number}, has {len(row)} columns, where most lines have {width}. "
                "Give a token and its tag a line, and an empty line after each sentence."
            )


def _table_columns(table: Table) -> tuple[dict[str, list[list[str]]], list[int]]:
    """A row is a sentence. Or it is a token, and ids or empty rows part the sentences."""
    columns = {plain_name(name): table.lists(name, str.split) for name in table.columns}
    if any(
        2 * sum(len(c) > 1 for c in cells) > len(cells)
        for n, cells in columns.items()
        if not _SENTENCE.fullmatch(n)
    ):
        return columns, list(table.frame.index)
    starts = np.diff(table.frame.index, prepend=-2) > 1
    for name in (name for name in table.columns if _SENTENCE.fullmatch(plain_name(name))):
        ids = table.frame[name].ffill()
        starts = (ids != ids.shift()).to_numpy()
        del columns[plain_name(name)]
    bounds = list(itertools.pairwise([*np.flatnonzero(starts), len(starts)]))
    return {
        name: [[" ".join(cell) for cell in cells[start:end]] for start, end in bounds]
        for name, cells in columns.items()
    }, list(table.frame.index[starts])
