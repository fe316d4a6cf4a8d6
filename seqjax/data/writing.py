"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")


def to_csv(frame: pd.DataFrame) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = frame.rename(columns=_defused)
    for name in safe.columns[[dtype.kind == "O" for dtype in safe.dtypes]]:
        safe[name] = safe[name].map(_defused)
    if safe.size and all(dtype.kind == "f" for dtype in safe.dtypes):
        return safe[:0].to_csv(index=False, lineterminator="\n") + _numbers(safe)
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _numbers(frame: pd.DataFrame) -> str:
    """Arrow spells numbers twenty times as fast, but would put quotes around every text."""
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.table(frame), sink, csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes().decode()


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
