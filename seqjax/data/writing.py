"""CSV files in which a user's text stays text when a spreadsheet opens them.

Arrow spells the cells and joins them. pandas would call Python for each, and Arrow's own writer
would put quotes around every text.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")
_NEEDS_QUOTES = re.compile('[,"\n\r]')
_DIGITS = 10


def to_csv(frame: pd.DataFrame) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    columns = [_spelled(cells) for _, cells in frame.items()]
    comma, nothing = (pa.scalar(text, pa.large_string()) for text in (",", ""))
    rows = pc.binary_join_element_wise(*(cells.fill_null(nothing) for cells in columns), comma)
    return "\n".join([",".join(_cell(str(name)) for name in frame.columns), *rows.to_pylist(), ""])


def _spelled(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "f":
        numbers = _rounded(column.to_numpy(float, na_value=np.nan))
        return pa.array(numbers, from_pandas=True).cast(pa.large_string())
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
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
