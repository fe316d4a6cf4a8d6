"""A table that has been read: its columns by name, as numbers or as text."""

import ast
import dataclasses
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.terminal import count
from seqjax.data.tables import numbers

# A list as JSON, Python or NumPy writes it.
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_SPELLED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+\]")
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def plain_name(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_key(name: str) -> str:
    return re.sub(" ?, ?", ",", plain_name(name))


def plain_label(text: str) -> str:
    return plain_name(text).removesuffix(".")


def merge_spellings(codes: np.ndarray, texts: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Labels in which Sun, sun and SUN. are one, under their commonest spelling."""
    groups, _ = pd.factorize(texts.map(plain_label))
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)))
    return np.append(groups, -1)[codes], texts[counts.groupby(groups).idxmax()]


@dataclasses.dataclass(frozen=True)
class Table:
    # Its index holds each row's number in the file, for messages.
    frame: pd.DataFrame
    name: str
    digest: str
    # The file's decimal mark, if that is known.
    decimal: str | None = "."
    notes: tuple[str, ...] = ()
    # The sizes of the numbers that a run has learned from. They settle a doubt about the mark.
    usual_sizes: Mapping[str, float] = dataclasses.field(default_factory=dict)
    # The columns whose cells were lists, as they were. The frame has them spelled out.
    listed: Mapping[str, pd.Series] = dataclasses.field(default_factory=dict)
    # What columns of text have turned out to be.
    _numeric: dict[str, bool] = dataclasses.field(default_factory=dict, init=False)
    _parsed: dict[str, tuple] = dataclasses.field(default_factory=dict, init=False)

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def without(self, rows: np.ndarray) -> Table:
        return dataclasses.replace(self, frame=self.frame[~rows]) if rows.any() else self

    def row_number(self, position: int | np.integer) -> int:
        return int(self.frame.index[position])

    def find(self, name: str, flag: str) -> str:
        """The column that a user means by `name`."""
        key, keys = column_key(name), {column: column_key(column) for column in self.columns}
        alike = [name] if name in keys else [column for column in keys if keys[column] == key]
        if len(alike) == 1:
            return alike[0]
        if alike := alike or [c for c in keys if keys[c] in (f"{key} (1)", f"{key} (2)")]:
            raise UserError(
                f"{self.name} has two columns named {name}. Give one of: {listing(alike)}."
            )
        wanted = f" (--{flag})" if flag else ", which the run needs"
        raise UserError(
            f"{self.name} has no column {name}{wanted}.{suggestion(name, self.columns)} "
            f"Its columns are {listing(self.columns, 20)}."
        )

    def find_all(self, names: Iterable[str], flag: str) -> tuple[str, ...]:
        """A flag is cut at its commas, so neighbouring names may be the pieces of one."""
        rest, keys, found = list(names), set(map(column_key, self.columns)), []
        while rest:
            sizes = range(len(rest), 0, -1)
            size = next((n for n in sizes if column_key(",".join(rest[:n])) in keys), 1)
            found.append(self.find(",".join(rest[:size]), flag))
            del rest[:size]
        return tuple(dict.fromkeys(found))

    def selected(self, names: Iterable[str]) -> Table:
        """Only these columns, under these names, however this file spells them."""
        columns = {name: self.frame[self.find(name, "")] for name in names}
        return dataclasses.replace(self, frame=pd.DataFrame(columns, copy=False))

    def labels(self, column: str) -> tuple[np.ndarray, pd.Index]:
        """The column as text: a code for each row, -1 where it is empty, and the distinct texts."""
        codes, values = pd.factorize(self.frame[column])
        if values.dtype.kind == "f" and (values % 1 == 0).all():
            values = values.astype("int64")
        texts = pd.Index(values.astype(str)).str.strip().str.normalize("NFC")
        merged, distinct = pd.factorize(texts.where(texts != ""))
        return np.append(merged, -1)[codes], distinct

    def lists(self, column: str, cut: Callable[[str], list[str]]) -> list[list[str]]:
        """Each cell as a list: one that it is, one that it spells, or what `cut` makes of it."""
        cells = self.listed.get(column, self.frame[column]).reindex(self.frame.index)
        return [_as_list(cell, cut) for cell in cells.tolist()]

    def is_numeric(self, column: str) -> bool:
        kind = self.frame[column].dtype.kind
        if kind in "fiubMm":
            return kind not in "Mm"
        if column not in self._numeric:
            cells = self.frame[column].dropna()
            self._numeric[column] = _share_of_numbers(cells[:2000]) >= 0.8 and not _are_codes(cells)
        return self._numeric[column]

    def numbers(self, column: str, notes: list[str] | None = None) -> np.ndarray:
        """The column as float64, with NaN where a cell is empty, infinite or only a word."""
        if self.frame[column].dtype.kind in "fiub":
            values = self.frame[column].to_numpy(np.float64, na_value=np.nan)
        else:
            if column not in self._parsed:
                self._parsed[column] = self._parse(column)
            values, remarks = self._parsed[column]
            if notes is not None:
                notes += remarks
        return np.where(np.isinf(values), np.nan, values)

    def _parse(self, column: str) -> tuple[np.ndarray, list[str]]:
        codes, texts = self.labels(column)
        values = numbers.parse_numbers(texts, self._decimal(column, texts, codes))
        words = []
        for code in np.flatnonzero(np.isnan(values)):
            text = texts[code]
            if text.casefold() in _TRUTH:
                values[code] = _TRUTH[text.casefold()]
            elif any(character.isdigit() for character in text) and not numbers.is_missing(text):
                raise UserError(
                    f"{self._cell(column, codes, code)}: {text!r} is not a number. Correct it, or "
                    "empty the cell."
                )
            elif not numbers.is_missing(text):
                words.append(code)
        cells = count(int(np.isin(codes, words).sum()), "word")
        remark = f"{cells} in {column} read as missing ({listing(texts[words], 3)})"
        return np.append(values, np.nan)[codes], [remark] if words else []

    def _decimal(self, column: str, texts: pd.Index, codes: np.ndarray) -> str:
        sample = list(texts[:5000])
        unclear = [code for code, text in enumerate(sample) if numbers.is_ambiguous(text)]
        mark = numbers.decimal_mark(sample)
        if not mark and unclear and (usual := self.usual_sizes.get(column)):
            sizes = {m: abs(numbers.parse_numbers(texts[unclear], m)).mean() for m in ".,"}
            mark = min(sizes, key=lambda m: abs(np.log(sizes[m] / usual)))
        mark = mark or self.decimal
        if mark is None and unclear:
            raise UserError(
                f"{self._cell(column, codes, unclear[0])}: the mark in {texts[unclear[0]]!r} could "
                "be for decimals or for thousands. Give --decimal=point or --decimal=comma."
            )
        return mark or "."

    def _cell(self, column: str, codes: np.ndarray, code: int | np.integer) -> str:
        return f"{self.name}, row {self.row_number(np.argmax(codes == code))}, column {column}"


def _as_list(cell: object, cut: Callable[[str], list[str]]) -> list[str]:
    if isinstance(cell, list | tuple | np.ndarray):
        return ["" if item is None else str(item) for item in cell]
    text = "" if pd.isna(cell) else str(cell).strip()
    if not _SPELLED_LIST.fullmatch(text):
        return cut(text)
    try:
        items = [
            (json.loads if item[0] == '"' else ast.literal_eval)(item)
            for item in _ITEM.findall(text)
        ]
    except ValueError, SyntaxError:
        return cut(text)
    return [str(item) for item in items]


def _are_codes(cells: pd.Series) -> bool:
    """Among a, b and c that come again and again, a 0 is a category too, however common it is."""
    counts = cells.value_counts()
    return len(counts) <= 20 and _share_of_numbers(counts.index[counts >= 5]) < 0.5


def _share_of_numbers(cells: Iterable[object]) -> float:
    texts = [text for text in map(str, cells) if not numbers.is_missing(text)]
    readable = [bool(numbers.readings(t)) or t.strip().casefold() in _TRUTH for t in texts]
    return sum(readable) / len(texts) if texts else 1
