"""Takes out of a table what is not its data: empty rows, repeated headers, totals and notes."""

import dataclasses
import re

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.data.tables import numbers
from seqjax.data.tables.table import Table

_LAST_ROWS = 50
_NESTED = list | tuple | dict | np.ndarray
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average|mean|รวม\S*|合计|总计):?")


def tidied(table: Table, prose: bool) -> Table:
    """With clean names, and without nameless empty columns."""
    frame = table.frame
    names = [" ".join(str(name).split()) for name in frame.columns]
    kept = [i for i, name in enumerate(names) if name or frame.iloc[:, i].notna().any()]
    frame = frame.iloc[:, kept] if len(kept) < len(names) else frame
    names = [names[i] or f"column_{i + 1}" for i in kept]
    # A name that comes twice is a mistake only if that column is asked for.
    names = [
        f"{name} ({names[: i + 1].count(name)})" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]
    frame = frame.set_axis(names, axis=1)
    texts = [name for name in names if frame[name].dtype.kind == "O"]
    listed = {}
    for name in (name for name in texts if frame[name].dtype == object):
        if any(isinstance(cell, _NESTED) for cell in frame[name].dropna()[:100]):
            listed[name] = frame[name]
            frame[name] = frame[name].map(spelled_out, na_action="ignore")
    empty = np.ones(len(frame), bool)
    for name in set(names) - set(texts):
        empty &= frame[name].isna().to_numpy()
    # Only rows without a number can be empty or a header, so few texts need a look.
    cells = (frame[empty] if empty.any() else frame[:0])[texts].astype("str")
    cells = cells.apply(lambda column: column.str.strip())
    is_header = (cells == texts).all(axis=1) & (len(texts) == len(names) > 1)
    useless = empty.copy()
    useless[empty] = (cells.fillna("") == "").all(axis=1) | is_header
    if useless.all():
        raise UserError(f"{table.name} has no rows of data.")
    table = dataclasses.replace(table, frame=frame, listed=listed)
    if len(names) == 1:  # A lone empty cell is an empty text, or a value that is missing.
        filled = np.flatnonzero(~useless)
        useless[0 if prose else filled[0] : filled[-1]] = False
    return table.without(useless) if prose else _without_footer(table.without(useless), texts)


def spelled_out(cell: object) -> str:
    """A list is taken for the words of a text."""
    return " ".join(map(str, cell)) if isinstance(cell, list | tuple | np.ndarray) else str(cell)


def _without_footer(table: Table, texts: list[str]) -> Table:
    """Less the notes under a first column of numbers, and a row of totals."""
    frame, footer = table.frame, np.zeros(len(table.frame), bool)
    if table.columns[1:] and table.columns[0] in texts:
        end = frame.tail(_LAST_ROWS)
        notes = np.logical_and.accumulate(end.iloc[::-1, 1:].isna().all(axis=1).to_numpy())[::-1]
        is_number = np.array([bool(numbers.readings(str(cell))) for cell in end.iloc[:, 0]])
        if is_number.mean() > 0.5:
            footer[-len(end) :] = notes & ~is_number
    if totals := _totals(frame[texts], np.flatnonzero(~footer)[-3:]):
        footer[totals] = True
        skipped = f"skipped the total in row {frame.index[totals[0]]}"
        table = dataclasses.replace(table, notes=(*table.notes, skipped))
    if footer.all():
        raise UserError(f"{table.name} has no rows of data.")
    return table.without(footer)


def _totals(texts: pd.DataFrame, last_rows: np.ndarray) -> list[int]:
    """Those of the last rows that have a label such as Total, which no other row has."""
    return [
        row
        for row in last_rows
        for column, cell in texts.iloc[row].items()
        if _TOTAL.fullmatch(str(cell).strip()) and (texts[column] == cell).sum() == 1
    ]
