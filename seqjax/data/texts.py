"""Texts to work on: a table's column, a file's lines, a folder's files, or a list."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.data.opening import codec, explaining, kind_of, lines_of, read_text
from seqjax.data.reading import KINDS, read_table
from seqjax.data.sources import files_in, locate
from seqjax.data.tables import Table, plain_name
from seqjax.errors import UserError, listing

STANDARD_INPUT = "-"
_TEXT_NAMES = {"text", "review", "sentence", "comment", "content", "body", "message", "tweet"}
_TEXT_NAMES |= {"ข้อความ", "รีวิว", "ความคิดเห็น", "文本", "评论", "内容"}


def text_columns(table: Table, asked: Sequence[str], remembered: Sequence[str] = ()) -> list[str]:
    """Those asked for; else those that a run was trained on; else the one that is plainly text."""
    if asked:
        return list(table.find_all(asked, "text"))
    names = {plain_name(column) for column in table.columns}
    if remembered and names >= set(map(plain_name, remembered)):
        return list(table.find_all(remembered, "text"))
    wordy = [column for column in table.columns if not table.is_numeric(column)]
    named = [column for column in wordy if plain_name(column).removesuffix("s") in _TEXT_NAMES]
    if len(named) == 1:
        return named
    if len(table.columns) == 1:
        raise UserError(
            f"The first row of {table.name}, {table.columns[0][:40]!r}, may be a header or a text. "
            "Name the column with --text, or save one text a line as a .txt file."
        )
    sizes = {c: sum(map(len, set(column_texts(table, [c])[:5000]))) for c in named or wordy}
    ranked = sorted(sizes, key=lambda column: -sizes[column])
    if not ranked or ranked[1:] and sizes[ranked[0]] < 2 * sizes[ranked[1]]:
        raise UserError(
            f"Say which column of {table.name} holds the text, with --text. It has "
            f"{listing(table.columns, 20)}."
        )
    return ranked[:1]


def column_texts(table: Table, columns: Sequence[str]) -> list[str]:
    """A text for each row. Several columns are joined."""
    cells = (table.frame[column].astype("str").fillna("").tolist() for column in columns)
    return [" ".join(row).strip() for row in zip(*cells, strict=True)]


def is_table(path: Path) -> bool:
    return kind_of(path) in KINDS


def read_texts(
    data: Any, encoding: str, asked: Sequence[str] = (), remembered: Sequence[str] = ()
) -> list[str]:
    """Empty lines and cells stay, so that results line up with the input."""
    if isinstance(data, str) and data == STANDARD_INPUT:
        with explaining("Standard input", encoding):
            text = sys.stdin.buffer.read().decode(codec(encoding))
        return lines_of(text.replace("\r\n", "\n"))
    if isinstance(data, str | Path):
        path = locate(str(data), folders=True)
        if path.is_dir():
            return [read_text(file, encoding) for file in files_in(path)]
        if not is_table(path) and not asked:
            return lines_of(read_text(path, encoding))
    elif not isinstance(data, pd.DataFrame):
        return ["" if pd.isna(text) else str(text) for text in data]
    table = read_table(data, encoding, prose=True)
    if isinstance(data, pd.DataFrame) and len(table.columns) == 1:
        asked = table.columns
    texts = column_texts(table, text_columns(table, asked, remembered))
    if isinstance(data, pd.DataFrame):
        return pd.Series(texts, table.frame.index).reindex(range(len(data)), fill_value="").tolist()
    return texts
