"""Takes out of a table what is not its data: empty rows, repeated headers, totals and notes."""

import dataclasses
import re

import numpy as np
import pandas as pd

from seqjax.data import numbers
from seqjax.data.tables import Table
from seqjax.errors import UserError

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average|mean|รวม\S*|合计|总计):?")


def tidied(table: Table, prose: bool) -> Table:
    """With clean names, and without nameless empty columns."""
    frame = table.frame
    names = [" ".join(str(name).split()) for name in frame.columns]
    kept = [i for i, name in enumerate(names) if name or frame.iloc[:, i].notna().any()]
    frame = frame.iloc[:, kept] if len(kept) < len(names) else frame
    names = [names[i] or f"column_{i + 1}" for i in kept]
    for name in {name for name in names if names.count(name) > 1}:
        raise UserError(f"{table.name} has two columns named {name}. Rename one.")
    frame = frame.set_axis(names, axis=1)
    texts = [name for name in names if frame[name].dtype.kind == "O"]
    for name in (name for name in texts if frame[name].dtype == object):
        if any(isinstance(cell, list | dict | np.ndarray) for cell in frame[name].dropna()[:100]):
            frame[name] = frame[name].map(str, na_action="ignore")
    empty = np.ones(len(frame), bool)
    for name in set(names) - set(texts):
        empty &= frame[name].isna().to_numpy()
    # Only rows without a number can be empty or a header, so few texts need a look.
    cells = frame.loc[empty, texts].astype("str").apply(lambda column: column.str.strip())
    is_header = (cells == texts).all(axis=1) & (len(texts) == len(names) > 1)
    useless = empty.copy()
    useless[empty] = (cells.fillna("") == "").all(axis=1) | is_header
    if useless.all():
        raise UserError(f"{table.name} has no rows of data.")
    table, filled = dataclasses.replace(table, frame=frame), np.flatnonzero(~useless)
    if prose:
        return table.without(useless)
    if len(names) == 1:  # Between values, a lone empty cell is one that is missing.
        useless[filled[0] : filled[-1]] = False
    return _without_footer(table.without(useless), texts)


def _without_footer(table: Table, texts: list[str]) -> Table:
    """Less the notes under a first column of numbers, and a row of totals."""
    frame, first, footer = table.frame, table.columns[0], np.zeros(len(table.frame), bool)
    if len(table.columns) > 1 and first in texts:
        last = np.flatnonzero(frame.iloc[:, 1:].notna().any(axis=1)).max(initial=0)
        above, below = frame[first].iloc[: last + 1][-20:], frame[first].iloc[last + 1 :]
        if all(numbers.readings(str(cell)) for cell in above.dropna()[:-1]) and last > 1:
            footer[last + 1 :] = [not numbers.readings(str(cell)) for cell in below]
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
