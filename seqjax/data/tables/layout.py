"""Finds, from its first rows, how a table is laid out: separator, header and decimal mark."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from seqjax.base.errors import UserError
from seqjax.data.tables import numbers

Rows = list[list[str]]
TEXT_NAMES = {"text", "review", "sentence", "comment", "content", "body", "message", "tweet"}
TEXT_NAMES |= {"ข้อความ", "รีวิว", "ความคิดเห็น", "文本", "评论", "内容"}
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 500


class Layout(NamedTuple):
    names: list[str]
    # Rows above the data: titles, the header, units.
    skipped: int
    notes: list[str]


def split_rows(head: str, quoting: Any = csv.QUOTE_MINIMAL) -> tuple[str, Rows]:
    """The separator that gives the most rows one same width, and the rows under it."""
    csv.field_size_limit(2**31 - 1)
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
    """The header is the block of words that stands on the data."""
    body = [row for row in rows if any(cell.strip() for cell in row)]
    body = body[len(body) // 2 :]
    width = collections.Counter(map(len, body)).most_common(1)[0][0]
    given, rows = rows, [_padded(row, width) for row in rows]
    columns = list(zip(*(_padded(row, width)[:width] for row in body), strict=True))
    used = [i for i, cells in enumerate(columns) if any(cells)]
    numeric = [i for i in used if mostly_numeric(columns[i])]

    def is_full(row: list[str]) -> bool:
        # pandas and R leave the name of the first column empty.
        named = sum(bool(row[i]) for i in used[1:])
        return any(row) and not row[0].startswith("# ") and named * 2 >= len(used) - 1

    def looks(row: list[str]) -> set[bool]:
        """Whether the row has numbers, words or both where the data has numbers."""
        return {_looks_numeric(row[i]) for i in numeric if not numbers.is_missing(row[i])}

    full = [i for i, row in enumerate(rows) if is_full(row)]
    start = next((i for i in full if looks(rows[i]) == {True}), None)
    above = [i for i in full if start is None or i < start and (looks(rows[i]) or not rows[i][0])]
    if start is not None and _are_times(rows[start], rows[full[-1]], numeric):
        above = above if any(_are_distinct(rows[i]) for i in above) else [start]
    if not above or prose and not numeric and _is_like_the_rest(*(rows[i] for i in above)):
        names = [f"column_{i + 1}" for i in range(width)]
        note = "no header, so the columns are column_1, column_2 and so on"
        return Layout(names, above[0] if above else start or 0, [note])

    words = [i for i in above if True not in looks(rows[i])] or above
    last = words[-1] if numeric else words[0]
    block = list(itertools.takewhile(any, rows[last::-1]))[::-1] if numeric else [rows[last]]
    after = rows[last + 1] if rows[last + 1 :] else [""]
    if block[1:] and looks(after) == {False} and after[0] and not any(after[1:]):
        # Under a header of several rows, pandas writes the name of the index in a row of its own.
        names, last = [after[0], *names_of_levels([row[1:] for row in block[-2:]])], last + 1
    else:
        names = _names(block)
    if len(given[last]) == width - 1 and all(columns[-1]):
        names = ["", *names[:-1]]  # R gives its row names no heading.
    notes = [f"the header ends in row {last + 1}"] if any(map(any, rows[:last])) else []
    return Layout(names, last + 1, notes)


def names_of_levels(levels: Rows) -> list[str]:
    """The first level that tells the columns apart, or else all of them joined."""
    joined = [" ".join(parts).strip() for parts in zip(*levels, strict=False)]
    return next(filter(_are_distinct, levels), joined)


def _names(block: Rows) -> list[str]:
    """The lowest row, unless it holds units, or needs the row above to tell the columns apart."""
    *upper, names = block
    if not upper or sum(map(bool, upper[-1])) < 2:
        return names
    repeats = not _are_distinct([name for name in names if name])
    if _are_distinct(upper[-1]) and (repeats or _are_units(names, upper[-1])):
        return _names(upper)
    # A merged cell has its text in its first column only.
    groups = [next(filter(None, upper[-1][i::-1]), "") for i in range(len(upper[-1]))]
    return names_of_levels([groups, names]) if repeats else names


def mostly_numeric(cells: Iterable[str]) -> bool:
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
    if sum(cell.lower().removesuffix("s") in ("word", "token", "tag") for cell in first) > 1:
        return False  # The column POS of a tagged corpus has the tag POS too.
    others = [row for row in rest if row != first]
    repeats = (c and any(c in row[i : i + 1] for row in others) for i, c in enumerate(first))
    sentences = (re.search(r"[.!?。！？][\"'»”]?$|(\S+ ){6}", cell) for cell in first)
    return any(repeats) or len(first) > 1 and all(sentences)


def _are_distinct(names: list[str]) -> bool:
    return len(set(names)) == len(names)


def _are_times(row: list[str], last: list[str], numeric: list[int]) -> bool:
    """Whether a row heads the numbers: with years in order, or with dates."""
    cells, below = [row[i] for i in numeric], [last[i] for i in numeric]
    years = all(re.fullmatch(r"(18|19|20|25)\d\d(\d\d){0,2}(\.0)?", cell) for cell in cells)
    in_order = cells in (sorted(set(cells)), sorted(set(cells), reverse=True))
    dates = not any(map(numbers.readings, cells)) and any(map(numbers.readings, below))
    return len(cells) > 2 and (years and in_order or dates)


def _are_units(row: list[str], above: list[str]) -> bool:
    """Of two rows of labels the lower is the header, unless it reads like units under names."""
    named = sum(map(bool, above)) >= sum(map(bool, row))
    unit = re.compile(
        r"|[(\[].*[)\]]|[^\s(\[]*[%°/$€£฿²³][^\s]*|[kMGhcm]?(Wh?|Pa|bar|[VAKCFgmsl])|deg.?|pp[mb]|USD|EUR|THB"
    )
    units = sum(bool(unit.fullmatch(cell)) for cell in row)
    is_title = re.search(r"\d{4}|:$", above[0] + " " + above[-1])
    return named and not is_title and len(row) > 1 and units * 2 >= len(row)


def _padded(row: list[str], width: int) -> list[str]:
    return [cell.strip() for cell in row] + [""] * (width - len(row))
