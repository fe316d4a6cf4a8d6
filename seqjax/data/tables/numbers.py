"""Numbers as people write them: 1,234.5 or 1.234,5 or (12) or 12 % or ฿1 200."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

MISSING: tuple[str, ...] = ("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil")
MISSING += ("missing", "\\n", "?")
MISSING += ("-", "--", "–", "—", ".", "..", "...", "#n/a", "#div/0!", "#value!", "#ref!", "#num!")

ASCII_DIGITS = str.maketrans(
    "๐๑๒๓๔๕๖๗๘๙０１２３４５６７８９．，／：－−", "0123456789" * 2 + ".,/:--"
)
_CURRENCY = "(?!JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]{3}"
_DECORATION = re.compile(rf"^(?:R\$|US\$|{_CURRENCY}\s)|\s{_CURRENCY}$|[$€£¥￥฿₹₩元%'’\s]|บาท")
_NO_SLIP = re.compile(r"[-+]?0[.,]|.*[.,].*[.,]")
_PATTERNS = {
    ".": re.compile(
        r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?"
    ),
    ",": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+|(?=,\d))(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def bare(cell: str) -> str:
    """The sign, digits and separators of a number."""
    text = _DECORATION.sub("", cell.strip().translate(ASCII_DIGITS))
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return "-" + text[:-1] if text.endswith("-") else text


def readings(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number."""
    text = bare(cell)
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most of the telling cells use. 1,5 tells; 1,500 does not. Among very many
    like 1,500, a 1,50 may be a slip, but a 0,500 or a 1,500,000 is none."""
    telling = [cell for cell in cells if len(readings(cell)) == 1]
    if 30 * len(telling) <= sum(map(is_ambiguous, cells)):
        telling = [cell for cell in telling if _NO_SLIP.match(bare(cell))]
    votes = [readings(cell)[0] for cell in telling]
    return max(".,", key=votes.count) if votes else None


def is_ambiguous(cell: str) -> bool:
    return ("." in cell or "," in cell) and len(readings(cell)) == 2


def parse_numbers(cells: pd.Index, decimal: str) -> np.ndarray:
    """NaN where a cell is not a number."""
    thousands, pattern = "," if decimal == "." else ".", _PATTERNS[decimal]
    texts = (bare(cell) for cell in cells)
    plain = (
        t.replace(thousands, "").replace(",", ".") if pattern.fullmatch(t) else "nan" for t in texts
    )
    return np.fromiter(map(float, plain), np.float64, len(cells))
