"""Texts to work on: a table's column, a file's lines, a folder's files, or a list."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.data.layout import TEXT_NAMES
from seqjax.data.opening import codec, explaining, kind_of, lines_of, read_text
from seqjax.data.reading import KINDS, as_frame, read_table
from seqjax.data.sources import files_in, locate
from seqjax.data.tables import Table, plain_name
from seqjax.data.tidying import spelled_out
from seqjax.errors import UserError, listing
from seqjax.terminal import count, note

STANDARD_INPUT = "-"
_CODE = r"[!-~]*(?:\d|://|@)[!-~]*"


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
    data: Any,
    encoding: str,
    asked: Sequence[str] = (),
    remembered: Sequence[str] = (),
    by_size: bool = True,
) -> list[str]:
    """Empty lines and cells stay, so that results line up with the input."""
    if isinstance(data, str) and data == STANDARD_INPUT:
        if asked:
            raise UserError(
                "--text names a column of --data. To give a text, pipe it in with echo."
            )
        with explaining("Standard input", encoding):
            text = sys.stdin.buffer.read().decode(codec(encoding))
        return lines_of(text.replace("\r\n", "\n"))
    if isinstance(data, str | Path):
        path = locate(str(data), folders=True)
        if path.is_dir():
            return [read_text(file, encoding) for file in files_in(path)]
        if not is_table(path) and not asked:
            return lines_of(read_text(path, encoding))
    elif not isinstance(data, pd.DataFrame | Mapping):
        return [_as_text(item) for item in data]
    in_memory = not isinstance(data, str | Path)
    data = as_frame(data) if in_memory else data
    table = read_table(data, encoding, prose=True)
    asked = table.columns if in_memory and len(table.columns) == 1 else asked
    rows = table.frame.index
    texts = column_texts(table, text_columns(table, asked, remembered, by_size))
    if in_memory or len(table.columns) == 1:
        by_row = dict(zip(rows, texts, strict=True))
        every = range(len(data)) if in_memory else range(rows[0], rows[-1] + 1)
        return [by_row.get(row, "") for row in every]
    if skipped := rows[-1] - rows[0] + 1 - len(rows):
        note(f"Note: skipped {count(skipped, 'empty row')} inside {table.name}.")
    return texts


def _as_text(item: Any) -> str:
    if isinstance(item, list | np.ndarray):
        return spelled_out(item)
    if isinstance(item, tuple | Mapping | bytes):
        raise UserError(f"Give texts, or lists of their words, not {item!r:.60}.")
    return "" if pd.isna(item) else str(item)
