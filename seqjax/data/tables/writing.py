"""CSV and Excel files in which a user's text stays text when a spreadsheet opens them.

For CSV, Arrow spells the cells and joins them. pandas would call Python for each, and Arrow's own
writer would put quotes around every text.
"""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seqjax.base.errors import UserError
from seqjax.base.files import replacing
from seqjax.data.blocks import in_blocks

JSON_KINDS = (".json", ".jsonl", ".ndjson")
_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")
_NEEDS_QUOTES = re.compile('[,"\n\r]')
_DIGITS, _CELLS_A_BLOCK = 10, 1 << 20


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """As the name's ending says, and otherwise as CSV."""
    kind, content = path.suffix.lower(), _blocks(frame)
    if kind == ".xlsx":
        content = iter([_workbook(_flat(frame))])
    elif kind in JSON_KINDS:
        how: dict = {"lines": kind != ".json", "force_ascii": False, "date_format": "iso"}
        content = iter([frame.to_json(orient="records", **how).encode()])
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(content)


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With lists as JSON."""
    spell = json.JSONEncoder(ensure_ascii=False).encode
    nested = [n for n, cells in frame.head(1).items() if any(isinstance(c, list) for c in cells)]
    return frame.assign(**{name: frame[name].map(spell) for name in nested})


def _workbook(frame: pd.DataFrame) -> bytes:
    texts = frame.select_dtypes(exclude=["number", "bool", "datetime"]).astype("str")
    # Excel keeps 15 digits of a number, so longer ids go as text.
    ids = frame.select_dtypes("integer")
    texts = texts.join(ids.loc[:, ids.abs().max().ge(1e15).fillna(False)].astype("str"))
    if len(frame) >= 1 << 20 or any(cells.str.len().max() >= 1 << 15 for _, cells in texts.items()):
        raise UserError("The result has too many rows, or too long a text, for Excel. Write CSV.")
    options = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    book = io.BytesIO()
    frame.assign(**texts).to_excel(book, index=False, engine="xlsxwriter", engine_kwargs=options)
    return book.getvalue()


def to_csv(frame: pd.DataFrame) -> str:
    return b"".join(_blocks(frame)).decode()


def _blocks(frame: pd.DataFrame) -> Iterator[bytes]:
    comma, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (",", "\n", ""))

    # Texts and times are spelled whole: a block of midnights would lose its time of day.
    columns = [
        cells if cells.dtype.kind == "f" else _texts(cells) for _, cells in _flat(frame).items()
    ]

    def lines(rows: slice) -> bytes:
        cells = (c[rows] if isinstance(c, pa.Array) else _numbers(c.iloc[rows]) for c in columns)
        joined = pc.binary_join_element_wise(*(some.fill_null(nothing) for some in cells), comma)
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(joined)], joined), newline)
        return text[0].as_buffer().to_pybytes() + b"\n"

    yield ",".join(_cell(str(name)) for name in frame.columns).encode() + b"\n"
    if len(frame):
        yield from in_blocks(lines, np.full(len(frame), frame.shape[1]), _CELLS_A_BLOCK)


def _numbers(column: pd.Series) -> pa.Array:
    numbers = _rounded(column.to_numpy(float, na_value=np.nan))
    return pa.array(numbers, from_pandas=True).cast(pa.large_string())


def _texts(column: pd.Series) -> pa.Array:
    codes, distinct = pd.factorize(column)
    cells = pa.array(map(_cell, distinct.astype(str).tolist()), pa.large_string())
    return cells.take(pa.array(codes, mask=codes < 0))


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """To ten digits, but never in front of the point."""
    with np.errstate(divide="ignore"):
        places = np.nan_to_num(_DIGITS - np.ceil(np.log10(abs(numbers))))
    scale = 10 ** places.clip(0, 300)
    return np.round(numbers * scale) / scale


def _cell(text: str) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
