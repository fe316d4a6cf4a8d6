"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")


def to_csv(frame: pd.DataFrame) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = frame.rename(columns=_defused)
    for name in safe.columns[[dtype.kind == "O" for dtype in safe.dtypes]]:
        safe[name] = safe[name].map(_defused)
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
