"""The one table reader: CSV and TSV, Parquet, JSON Lines, Excel, or a DataFrame."""

import collections
import csv
import dataclasses
import hashlib
import io
import json
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.json

from seqjax.base.errors import UserError
from seqjax.base.files import digest
from seqjax.data.memory import release_memory
from seqjax.data.opening import codec, explaining, kind_of, lines_of, opened, read_text, text_blocks
from seqjax.data.sources import locate
from seqjax.data.tables import layout, numbers
from seqjax.data.tables.table import Table, column_key
from seqjax.data.tables.tidying import tidied

type Data = str | Path | pd.DataFrame
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
KINDS = (".csv", ".tsv", ".tab", *_JSON, *_PARQUET, *_WORKBOOKS)
_MARKS = {"point": ".", "comma": ","}
_ESCAPES = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)")
# With this for a decimal mark, pandas converts only whole numbers.
_NO_MARK = "\x01"
FASTTEXT_LABEL = re.compile(r"__label__([^\s,]+) ?,?")
_ROWS_AT_A_TIME = 50_000


def read_table(
    data: Data,
    encoding: str = "utf-8",
    decimal: str | None = None,
    prose: bool = False,
    keys: Sequence[str] = (),
) -> Table:
    """Reads a file, a named data set or a DataFrame. `decimal` is point, comma or None.

    `prose` says that cells hold running text, with its stray quotes and any word in any row. `keys`
    are columns whose cells are names, so that 007 and 1.10 stay as they are written.
    """
    mark = _MARKS.get(decimal or "")
    if not isinstance(data, str | os.PathLike):
        table = tidied(Table(_flat(as_frame(data), 0), "the DataFrame", "", mark or "."), prose)
        content = pd.util.hash_pandas_object(table.frame, index=False).to_numpy().tobytes()
        fingerprint = hashlib.sha256(content + repr(table.columns).encode()).hexdigest()
        return dataclasses.replace(table, digest=fingerprint)
    path = locate(str(data))
    name = path.name
    try:
        with explaining(name, encoding):
            frame, mark, notes = _read(path, encoding, mark, prose, keys)
    except UserError:
        raise
    except Exception as error:  # Each format's library has its own kinds.
        reason = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise UserError(f"{name} is not a well-formed table of its kind: {reason[:200]}") from error
    return tidied(Table(frame, name, digest(path), mark, tuple(notes)), prose)


def as_frame(data: Any, names: Sequence[str] = ()) -> pd.DataFrame:
    """From columns, rows or a Series. Rows that are tuples get `names`."""
    try:
        frame = pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise UserError(f"Give a path, a DataFrame, or a list of rows: {error}") from error
    return frame if isinstance(data, pd.DataFrame) else frame.rename(columns=dict(enumerate(names)))


def _read(
    path: Path, encoding: str, mark: str | None, prose: bool, keys: Sequence[str]
) -> tuple[pd.DataFrame, str | None, list[str]]:
    kind = kind_of(path)
    # Beside an empty cell, a whole number would become a float, and a long id lose its last digits.
    is_exact = prose and bool(keys)
    if kind in _PARQUET:
        return (
            _flat(pd.read_parquet(path, to_pandas_kwargs={"integer_object_nulls": is_exact}), 1),
            mark or ".",
            [],
        )
    if kind in _WORKBOOKS:
        frame, notes = _read_workbook(path, prose)
        return frame, mark, notes
    if kind in _JSON:
        frame = _typed_json_lines(path) if prose and encoding == "utf-8" and not keys else None
        if frame is None:
            records = _read_json(read_text(path, encoding), path.name)
            frame = pd.DataFrame(records, dtype=object if is_exact else None)
        return _numbered(frame, 1), mark or ".", []
    head = next(text_blocks(path, encoding), "")
    if not head.strip(' \t\r\n,;|"'):
        raise UserError(f"{path.name} is empty.")
    if prose and is_fasttext(head):
        return _read_fasttext(path, encoding), None, []
    return _read_delimited(path, head, codec(encoding), mark, prose, keys)


def is_fasttext(head: str) -> bool:
    """In a table, a label stands beside a separator and not beside a space."""
    return bool(
        re.search(r"^__label__[^\s,;]+ | __label__[^\s,;]+\s*$", head.lstrip().partition("\n")[0])
    )


def _read_fasttext(path: Path, encoding: str) -> pd.DataFrame:
    lines = pd.Series(lines_of(read_text(path, encoding)))
    labels, texts = lines.str.findall(FASTTEXT_LABEL), lines.replace(FASTTEXT_LABEL, "")
    labels = labels.where(labels.map(bool)) if labels.map(len).max() > 1 else labels.str[0]
    return _numbered(pd.DataFrame({"text": texts, "label": labels}), 1)


def _typed_json_lines(path: Path) -> pd.DataFrame | None:
    """Several times as fast on long texts, but only for well-formed lines with one type a field."""
    try:
        with opened(path) as file:
            table = pyarrow.json.read_json(file)
        table.validate(full=True)
    except pyarrow.ArrowInvalid:
        return None
    return table.to_pandas()


def _read_json(text: str, name: str) -> list:
    # A text that was cut inside an emoji has half of its escape, which no string can hold.
    text = _ESCAPES.sub(lambda found: r"\ufffd" if found["half"] else found[0], text)
    if text.lstrip().startswith("["):
        return json.loads(text)
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [json.loads(line)] if line and not line.isspace() else []
        except ValueError as error:
            raise UserError(f"{name}, line {number}, is not JSON: {line[:40]!r}") from error
    return records


def _read_delimited(
    path: Path, head: str, encoding: str, mark: str | None, prose: bool, keys: Sequence[str]
) -> tuple[pd.DataFrame, str | None, list[str]]:
    separator, rows = layout.split_rows(head)
    quoting: Any = csv.QUOTE_MINIMAL
    if prose:
        with io.TextIOWrapper(opened(path), encoding) as lines:
            quoting = layout.quoting_of(lines, separator, path.name)
        separator, rows = layout.split_rows(head, quoting)
    found = layout.find_header(rows, prose)
    body = [row for row in rows[found.skipped :] if row]
    columns = [[row[i] for row in body if i < len(row)] for i in range(len(found.names))]
    # Between commas the mark is a point, unless a column's own cells say otherwise.
    numeric = [cell for column in columns if layout.mostly_numeric(column) for cell in column]
    mark = mark or ("." if separator == "," else numbers.decimal_mark(numeric))

    # pandas converts numbers that need no second look. The rest stays text: codes such as 007 or
    # 1.10, a region called NA, months such as 01.2005, and 1.234 while the mark is unknown.
    def is_plain(name: str, cells: list[str]) -> bool:
        is_key = f",{column_key(name)}," in f",{column_key(','.join(keys))},"
        unclear = not mark and any(map(numbers.is_ambiguous, cells))
        coded = any(re.fullmatch(r"0\d+(\.\d{4})?|(19|20)\d\d\.10", cell) for cell in cells)
        coded |= any(cell + "0" in cells for cell in set(cells) if "." in cell[-2:])
        return layout.mostly_numeric(cells) and not (is_key or unclear or coded)

    plain = list(map(is_plain, found.names, columns, strict=True))
    missing = [case(text) for text in numbers.MISSING for case in (str, str.upper)] + ["NaN"]
    with opened(path) as file, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        pieces = pd.read_csv(
            file,
            sep=separator,
            quoting=quoting,
            decimal=mark or _NO_MARK,
            encoding=encoding,
            skiprows=found.skipped,
            names=range(len(found.names)),
            index_col=False,
            dtype={i: "str" for i, yes in enumerate(plain) if not yes},
            na_values={i: missing if yes else [""] for i, yes in enumerate(plain)},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_ROWS_AT_A_TIME,
            low_memory=False,
        )
        frame = _joined(pieces)
    for column in frame.columns[frame.dtypes == "object"]:
        # Text far down a column leaves it part numbers, part text. Make it all text again.
        frame[column] = frame[column].map(lambda cell: _respelled(cell, mark), na_action="ignore")
    frame.columns = found.names
    notes = found.notes + (["decimal commas"] if mark == "," else [])
    frame = _numbered(frame, found.skipped + 1)
    if not prose and frame.shape[1] == 1 and frame.isna().any(axis=None):
        # pandas reads a blank line as it does NA, but only NA is a missing value.
        numbered = enumerate(read_text(path, encoding).split("\n"), 1)
        frame = frame[~frame.index.isin([row for row, line in numbered if not line.strip()])]
    return frame, mark, notes


def _joined(pieces: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """A column at a time, so that a large table is never in memory twice."""
    parts = collections.defaultdict(list)
    for piece in pieces:
        for name in piece:
            parts[name].append(piece[name].copy())
    columns = {}
    for name in list(parts):
        columns[name] = pd.concat(parts.pop(name), ignore_index=True)
        release_memory()
    return pd.DataFrame(columns, copy=False)


def _respelled(cell: object, mark: str | None) -> str:
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0").replace(".", mark or ".")


def _read_workbook(path: Path, prose: bool) -> tuple[pd.DataFrame, list[str]]:
    sheets = pd.read_excel(
        path, None, header=None, engine="calamine", keep_default_na=False, na_values=[""]
    )
    sheet = max(sheets, key=lambda name: sheets[name].count().sum())
    cells = sheets[sheet]
    if cells.empty:
        raise UserError(f"{path.name} is empty.")
    head = cells.head(500).astype("str").fillna("").replace(r"^(\d+)\.0$", r"\1", regex=True)
    found = layout.find_header(head.to_numpy().tolist(), prose)
    frame = cells.iloc[found.skipped :].infer_objects().set_axis(found.names, axis=1)
    notes = [f"read the largest sheet, {sheet}"] if len(sheets) > 1 else []
    return _numbered(frame, found.skipped + 1), notes + found.notes


def _flat(frame: pd.DataFrame, first: int) -> pd.DataFrame:
    """With one row of names. An index of times, or one with a name, becomes a column."""
    if frame.columns.nlevels > 1:
        levels = frame.columns.to_frame().astype("str").T.to_numpy().tolist()
        frame = frame.set_axis(layout.names_of_levels(levels), axis=1)
    timed = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if (timed or any(frame.index.names)) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index(names=None if any(frame.index.names) else "time")
    return _numbered(frame, first)


def _numbered(frame: pd.DataFrame, first: int) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(first, first + len(frame)))
