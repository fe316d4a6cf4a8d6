"""Texts to work on: a table's column, a file's lines, a folder's files, or a list."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import count, note
from seqjax.data.opening import kind_of, lines_of, read_text, text_blocks
from seqjax.data.sources import files_in, locate
from seqjax.data.tables.layout import TEXT_NAMES, split_rows
from seqjax.data.tables.reading import KINDS, as_frame, is_fasttext, read_table
from seqjax.data.tables.table import Table, plain_name
from seqjax.data.tables.tidying import spelled_out

_CODE = r"[!-~]*(?:\d|://|@|\w[._]\w|[a-z][A-Z])[!-~]*"


def text_columns(
    table: Table, asked: Sequence[str], remembered: Sequence[str] = (), by_size: bool = True
) -> list[str]:
    """Those asked for; else those that a run was trained on; else the one that is plainly text.
    With `by_size`, that may be one with far more text than the others."""
    if asked:
        return list(table.find_all(asked, "text"))
    names = {plain_name(column) for column in table.columns}
    if remembered and names >= set(map(plain_name, remembered)):
        return list(table.find_all(remembered, "text"))
    wordy = wordy_columns(table, 1)
    named = [column for column in wordy if plain_name(column).removesuffix("s") in TEXT_NAMES]
    if len(named) == 1:
        return named
    if len(table.columns) == 1:
        raise UserError(
            f"The first row of {table.name}, {table.columns[0][:40]!r}, may be a header or a text. "
            "Name the column with --text, or save one text a line as a .txt file."
        )
    sizes = {c: sum(map(len, set(column_texts(table, [c])[:5000]))) for c in named or wordy}
    ranked = sorted(sizes, key=lambda column: -sizes[column])
    stands_out = by_size and len(ranked) > 1 and sizes[ranked[0]] >= 2 * sizes[ranked[1]]
    if len(ranked) != 1 and not stands_out:
        raise UserError(
            f"Say which column of {table.name} holds the text, with --text. It has "
            f"{listing(table.columns, 20)}."
        )
    return ranked[:1]


def wordy_columns(table: Table, needed: int) -> list[str]:
    """Those that hold neither numbers nor, if enough others are left, codes and addresses."""
    texts = [column for column in table.columns if not table.is_numeric(column)]
    cells = {column: table.frame[column].dropna().head(500).astype("str") for column in texts}
    words = [column for column in texts if cells[column].str.fullmatch(_CODE).mean() < 0.8]
    return words if len(words) >= needed else texts


def column_texts(table: Table, columns: Sequence[str]) -> list[str]:
    """A text for each row. Several columns are joined."""
    cells = (table.frame[column].astype("str").fillna("").tolist() for column in columns)
    return [" ".join(row).strip() for row in zip(*cells, strict=True)]


def is_table(path: Path) -> bool:
    return kind_of(path) in KINDS


def read_texts(
    data: Any, encoding: str, asked: Sequence[str] = (), remembered: Sequence[str] = ()
) -> list[str]:
    return read_rows(data, encoding, asked, remembered)[0]


def read_rows(
    data: Any,
    encoding: str,
    asked: Sequence[str] = (),
    remembered: Sequence[str] = (),
    by_size: bool = True,
    keep: Sequence[str] = (),
    lists: bool = False,
) -> tuple[list[Any], pd.DataFrame]:
    """The texts, and the columns to `keep`. Empty lines stay, so that results line up.

    With `lists`, a text that is given as a list of its tokens stays one.
    """
    if not isinstance(data, str | Path | pd.DataFrame | Mapping):
        is_kept: Any = list | np.ndarray if lists else ()
        return _listed([x if isinstance(x, is_kept) else _as_text(x) for x in data], keep)
    if in_memory := not isinstance(data, str | Path):
        data = as_frame(data)
    elif (data := locate(str(data), folders=True)).is_dir():
        files = files_in(data)
        names = [str(file.relative_to(data)) for file in files]
        return _listed([read_text(file, encoding) for file in files], keep, file=names)
    elif not (asked or is_table(data) or _starts_as_table(data, encoding, remembered)):
        return _listed(lines_of(read_text(data, encoding)), keep)
    table = read_table(data, encoding, prose=True, keys=keep)
    asked = table.columns if in_memory and len(table.columns) == 1 else asked
    columns, rows = text_columns(table, asked, remembered, by_size), table.frame.index
    if in_memory:
        every = table.frame.astype(object).reindex(range(len(data)))
        table = dataclasses.replace(table, frame=every)
    elif skipped := rows[-1] - rows[0] + 1 - len(rows):
        note(f"Note: skipped {count(skipped, 'empty row')}. --keep carries an id column along.")
    texts: list[Any] = column_texts(table, columns)
    if lists and len(columns) == 1:
        texts = [
            own or text
            for own, text in zip(table.lists(columns[0], lambda _: []), texts, strict=True)
        ]
    return texts, table.frame[list(table.find_all(keep, "keep"))]


def _listed(
    texts: list[str], keep: Sequence[str], **others: list
) -> tuple[list[str], pd.DataFrame]:
    table = Table(pd.DataFrame({"text": texts, **others} if keep else {}), "A list of texts", "")
    return texts, table.frame[list(table.find_all(keep, "keep"))]


def _starts_as_table(path: Path, encoding: str, remembered: Sequence[str]) -> bool:
    """Whether it has a run's columns in its header, or is plainly a table with tabs."""
    head = next(text_blocks(path, encoding), "")
    lines = [line.strip() for line in head.split("\n")[:-1][:500] if line.strip()]
    if not lines:
        return False
    wanted, rows = set(map(plain_name, remembered)), split_rows(head)[1][:10]
    # Under a title, the header is as wide as the rows that follow it.
    below = [row for at, row in enumerate(rows) if {len(r) for r in rows[at:]} == {len(row)} != {1}]
    has_header = wanted and any(wanted <= set(map(plain_name, row)) for row in rows[:1] + below[:1])
    # A first row that is neither names nor partly numbers would be lost as a header.
    first, tabs = lines[0].split("\t"), {line.count("\t") for line in lines}
    are_names = all(cell.isascii() and cell.isidentifier() for cell in first)
    is_known = any(plain_name(cell) in TEXT_NAMES or cell.isdigit() for cell in first)
    has_tabs = len(lines) > 1 and len(tabs) == 1 and 0 not in tabs and (are_names or is_known)
    return bool(has_header or has_tabs or is_fasttext(head))


def _as_text(item: Any) -> str:
    if isinstance(item, list | np.ndarray):
        return spelled_out(item)
    if isinstance(item, tuple | Mapping | bytes):
        raise UserError(f"Give texts, or lists of their words, not {item!r:.60}.")
    return "" if pd.isna(item) else str(item)
