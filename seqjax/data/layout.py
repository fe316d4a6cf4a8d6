"""Finds, from its first rows, how a table is laid out: separator, header and decimal mark."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable
from typing import Any

from seqjax.data import numbers
from seqjax.errors import UserError

Rows = list[list[str]]
TEXT_NAMES = {"text", "review", "sentence", "comment", "content", "body", "message", "tweet"}
TEXT_NAMES |= {"ข้อความ", "รีวิว", "ความคิดเห็น", "文本", "评论", "内容"}
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 500


@dataclasses.dataclass(frozen=True)
class Layout:
    names: list[str]
    # Rows above the data: titles, the header, units.
    skipped: int
    notes: list[str]


def split_rows(head: str, quoting: Any = csv.QUOTE_MINIMAL) -> tuple[str, Rows]:
    """The separator that gives the most rows one same width, and the rows under it."""
    declared = re.match(r'"?sep=(.)', head)

    def rows_of(separator: str, quoting: Any = quoting) -> Rows:
        reader = csv.reader(
            io.StringIO(head, newline=""),
            delimiter=separator,
            skipinitialspace=True,
            quoting=quoting,
        )
        return list(itertools.islice(reader, _SAMPLE_ROWS))

    def evenness(separator: str) -> tuple[int, bool]:
        widths = collections.Counter(len(row) for row in rows_of(separator) if len(row) > 1)
        if separator == "\t":
            widths |= collections.Counter(len(r) for r in rows_of("\t", csv.QUOTE_NONE) if r[1:])
        # In a tie the commas are decimal marks or lie inside names.
        return max(widths.values(), default=0), separator != ","

    separator = declared[1] if declared else max(_SEPARATORS, key=evenness)
    rows = rows_of(separator)
    filled = [row for row in rows if row]
    split = sum(len(row) > 1 for row in filled)
    header_is_whole = len(filled[0]) == 1 and separator == ","
    if header_is_whole and all(numbers.readings(",".join(row)) for row in filled if len(row) > 1):
        split = 0  # One column of numbers with commas in them.
    is_named = [
        not TEXT_NAMES.isdisjoint(cell.strip().lower() for cell in row) for row in filled[:2]
    ]
    if header_is_whole and is_named == [True, False]:
        split = 0  # One column of texts, likewise.
    if split * 3 < len(filled) and not declared:
        separator = "\t" if header_is_whole else ","
        rows = rows_of(separator)
    return separator, [[] if declared and i == 0 else row for i, row in enumerate(rows)]


def quoting_of(lines: Iterable[str], separator: str, name: str) -> int:
    """Between tabs, quotes are often just text. Taken for CSV's, one would swallow many rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        start = reader.line_num + 1
        try:
            row = next(reader)
            if separator == "\t" and reader.line_num > start and "\t" in "".join(row):
                return csv.QUOTE_NONE
        except StopIteration:
            return csv.QUOTE_MINIMAL
        except csv.Error as error:
            if separator == "\t":
                return csv.QUOTE_NONE
            if reader.line_num > start:
                raise UserError(
                    f"{name}, line {start}: a quote opens a cell and is not closed where the cell "
                    'ends. Put the cell in quotes, and write a quote inside it as "".'
                ) from error


def find_header(rows: Rows, prose: bool = False) -> Layout:
    """The header is the first full row of the block of text rows that stands above the data."""
    rows = [[cell.strip() for cell in row] for row in rows]
    body = [row for row in rows if any(row)]
    body = body[len(body) // 2 :]
    width = collections.Counter(len(row) for row in body).most_common(1)[0][0]
    used = [i for i in range(width) if any(_cell(row, i) for row in body)]
    numeric = [i for i in used if mostly_numeric([_cell(row, i) for row in body])]

    def is_full(row: list[str]) -> bool:
        # pandas and R leave the name of the first column empty.
        named = sum(bool(_cell(row, i)) for i in used[1:])
        return any(row) and not row[0].startswith("# ") and named * 2 >= len(used) - 1

    def is_data(row: list[str]) -> bool:
        cells = [_cell(row, i) for i in numeric if not numbers.is_missing(_cell(row, i))]
        return bool(cells) and is_full(row) and all(map(_looks_numeric, cells))

    first_data = next((i for i, row in enumerate(rows) if is_data(row)), len(rows))
    above = [i for i in range(first_data) if is_full(rows[i]) and _has_words(rows[i], numeric)]
    headless = prose and not numeric and above and _is_like_the_rest(*(rows[i] for i in above))
    if headless or not above:
        starts = (i for i, r in enumerate(rows) if is_data(r) or first_data == len(rows) and any(r))
        start = above[0] if headless else next(starts)
        names = [f"column_{i + 1}" for i in range(width)]
        return Layout(names, start, ["no header, so the columns are column_1, column_2 and so on"])

    labels = [
        i
        for i in above
        if not numeric or not any(_looks_numeric(_cell(rows[i], c)) for c in numeric)
    ]
    header = last = (labels or above)[-1 if numeric else 0]
    if (
        numeric
        and len(used) > 1
        and header - 1 in labels
        and _are_units(rows[header], rows[header - 1])
    ):
        header -= 1
    notes = [f"the header is row {header + 1}"] if any(map(any, rows[:header])) else []
    notes += [f"skipped the units in row {last + 1}"] if last != header else []
    names = rows[header] + [""] * (width - len(rows[header]))
    return Layout(names, last + 1, notes)


def mostly_numeric(cells: list[str]) -> bool:
    """Whether a column holds numbers or dates."""
    present = [cell for cell in cells if not numbers.is_missing(cell)]
    return bool(present) and sum(map(_looks_numeric, present)) >= 0.8 * len(present)


def _looks_numeric(cell: str) -> bool:
    month = re.fullmatch(
        r"(?i)(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[- \d,]+\d", cell
    )
    return bool(
        month or re.match(r"[-+.,]?\d+(?:$|[-/.:,年TeE]|Q\d|[A-Za-z]{3}\d\d)", numbers.bare(cell))
    )


def _is_like_the_rest(first: list[str], *rest: list[str]) -> bool:
    """Whether a row of words is data: it has a label that others have, or only sentences."""
    others = [row for row in rest if row != first]
    repeats = (c and any(_cell(row, i) == c for row in others) for i, c in enumerate(first))
    sentences = (re.search(r"[.!?。！？][\"'»”]?$|(\S+ ){6}", cell) for cell in first)
    return any(repeats) or len(first) > 1 and all(sentences)


def _has_words(row: list[str], numeric: list[int]) -> bool:
    cells = [_cell(row, i) for i in numeric]
    return not numeric or any(not numbers.is_missing(c) and not _looks_numeric(c) for c in cells)


def _are_units(row: list[str], above: list[str]) -> bool:
    """Of two rows of labels the lower is the header, unless it reads like units under names."""
    named = sum(map(bool, above)) >= sum(map(bool, row))
    unit = re.compile(
        r"|[(\[].*[)\]]|[^\s(\[]*[%°/$€£฿²³][^\s]*|[kMGhcm]?(Wh?|Pa|bar|[VAKCFgmsl])|deg.?|pp[mb]|USD|EUR|THB"
    )
    units = sum(bool(unit.fullmatch(cell)) for cell in row)
    is_title = re.search(r"\d{4}|:$", above[0] + " " + above[-1])
    return named and not is_title and len(set(above)) == len(above) and units * 2 >= len(row)


def _cell(row: list[str], index: int) -> str:
    return row[index] if index < len(row) else ""
