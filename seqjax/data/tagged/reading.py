"""Finds the tokens and the tags among a file's columns."""

import itertools
from collections.abc import Callable, Collection, Container
from pathlib import Path
from typing import Any, NamedTuple

from seqjax.base.errors import UserError, listing
from seqjax.data.config import part_named
from seqjax.data.opening import kind_of, lines_of, text_blocks
from seqjax.data.sources import locate, visible
from seqjax.data.tables.reading import KINDS, read_table
from seqjax.data.tables.table import plain_name
from seqjax.data.tagged.columns import COLUMN_FILES, TAGS, TOKENS, Columns, read_columns


class Tagged(NamedTuple):
    tokens: list[list[str]]
    tags: list[list[str]]
    # The column of the tags.
    label: str


def files_by_part(data: Any) -> dict[str, Any]:
    """A folder's splits, or else all the data as train."""
    if not isinstance(data, str | Path) or not (path := locate(str(data), folders=True)).is_dir():
        return {"train": data}
    files, found = [file for file in visible(path) if file.is_file()], dict[str, Path]()
    # Treebanks also have each split as plain text.
    for file in [file for file in files if kind_of(file) in COLUMN_FILES] or files:
        if (part := part_named(file.name)) and found.setdefault(part, file) != file:
            raise UserError(f"Both {found[part]} and {file} could be the {part} data. Move one.")
    if "train" not in found:
        raise UserError(f"{data} has no file with train in its name. Give a file.")
    return found


def read_tagged(
    data: Any,
    encoding: str,
    text: str,
    label: str,
    has_entities: Callable[[Collection], bool],
    like: str = "",
) -> Tagged:
    """`text` and `label` name columns. `like` is the label of the training data."""
    columns, name, rows = found = read_columns(data, encoding)
    if len(columns) < 2:
        raise UserError(f"{name} has one column. It needs one of tokens and one of tags.")
    of_entities = [c for c in columns if has_entities(set(itertools.chain(*columns[c])))]
    is_told = bool(text or label or like)
    text = _asked(text, "text", found) or _token_column(found, of_entities)
    like = like if like in columns and not like.isdecimal() else ""
    label = _asked(label, "label", found) or like or _tag_column(found, text, of_entities)
    if label == text:
        raise UserError(f"Column {label} of {name} cannot be both the tokens and the tags.")
    words, kinds = (len(set(itertools.chain(*columns[column]))) for column in (text, label))
    if kinds > 3 * words and not (is_told or TOKENS.fullmatch(text)):
        raise UserError(
            f"Column {label} of {name} varies more than tags do. Say which column has the tokens "
            "and which the tags, as in --text=2 --label=1."
        )
    for row, tokens, tags in zip(rows, columns[text], columns[label], strict=False):
        if len(tokens) != len(tags) or "" in tags:
            raise UserError(
                f"{name}, row {row}: the sentence has {len(tokens)} tokens in column {text}, and "
                f"{sum(map(bool, tags))} tags in column {label}."
            )
    return Tagged([s for s in columns[text] if s], [s for s in columns[label] if s], label)


def given_tokens(data: Any, encoding: str, tags: Container[str]) -> list[list[str]] | None:
    """Those of a file that is cut into tokens, as its name, its header or its `tags` show."""
    if not isinstance(data, str | Path) or not Path(data).expanduser().is_file():
        return None
    kind = kind_of(path := locate(str(data)))
    if kind in KINDS and kind != ".tsv":
        is_cut = any(
            TOKENS.fullmatch(plain_name(c)) for c in read_table(path, encoding, prose=True).columns
        )
    else:
        rows = list(filter(None, map(str.split, lines_of(next(text_blocks(path, encoding), "")))))
        ends = sum(len(row) > 1 and row[-1] in tags for row in rows)
        is_cut = kind in COLUMN_FILES or 2 * ends > len(rows)
    return (found := read_columns(path, encoding)).by_name[_token_column(found)] if is_cut else None


def _asked(asked: str, flag: str, columns: Columns) -> str:
    by_number = {str(number): column for number, column in enumerate(columns.by_name, 1)}
    if (found := by_number.get(asked, plain_name(asked))) and found not in columns.by_name:
        raise UserError(
            f"{columns.name} has no column {asked} (--{flag}). It has {listing(columns.by_name)}."
        )
    return found


def _token_column(found: Columns, of_entities: Container[str] = ()) -> str:
    """By its name, or else the first that has neither numbers, tags nor a sentence's id."""
    longest = {name: max(map(len, cells)) for name, cells in found.by_name.items()}
    wordy = [
        name
        for name, cells in found.by_name.items()
        if 2 * longest[name] > max(longest.values())
        and name not in of_entities
        and not all(map(str.isdecimal, itertools.chain(*cells)))
    ]
    return [*filter(TOKENS.fullmatch, longest), *wordy, *longest][0]


def _tag_column(found: Columns, text: str, of_entities: list[str]) -> str:
    def is_mostly_outside(column: str) -> bool:
        tags = list(itertools.chain(*found.by_name[column]))
        return 2 * tags.count("O") > len(tags)

    others = [column for column in found.by_name if column != text]
    named = list(filter(TAGS.fullmatch, others))
    spans = [column for column in named or others if column in of_entities]
    # Chunks and clauses are tagged as entities are, but they cover most of the text.
    if spans:
        return next(filter(is_mostly_outside, spans), spans[-1])
    if "upos" in named:
        return "upos"
    if named[1:]:
        raise UserError(
            f"Say which column of {found.name} has the tags, with --label: {listing(named)}."
        )
    return (named or others)[-1]
