"""CoNLL-U, a column file or a table, as columns that have a list for each sentence."""

import collections
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqjax.base.errors import UserError
from seqjax.data.opening import kind_of, lines_of, read_text, text_blocks
from seqjax.data.sources import locate
from seqjax.data.tables.reading import KINDS, as_frame, read_table
from seqjax.data.tables.table import Table, plain_name

COLUMN_FILES = (".conllu", ".conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
TOKENS = re.compile(r"(token|word|form)s?|คำ|词")
TAGS = re.compile(r"(.*[ _])?(tag|label|ner|entity|u?pos)s?|ป้ายกำกับ|标签")
_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_SENTENCE = re.compile(r"sent(ence)?([ _]?(id|idx|#|no\.?|num(ber)?))?")


class Columns(NamedTuple):
    by_name: dict[str, list[list[str]]]
    # For messages: the file's name, and the row at which each sentence starts.
    name: str
    rows: list[int]


def read_columns(data: Any, encoding: str) -> Columns:
    if not isinstance(data, str | Path):
        data = as_frame(data, ["tokens", "tags"])
    elif _is_column_file(data := locate(str(data)), encoding):
        return _column_file(data, encoding)
    return _table_columns(read_table(data, encoding, prose=True))


def _is_column_file(path: Path, encoding: str) -> bool:
    """Not if most lines are parted by commas, or have tabs and a list or a run of words."""
    if kind_of(path) in KINDS and kind_of(path) not in (".tsv", ".tab"):
        return False
    lines = [line for line in lines_of(next(text_blocks(path, encoding), "")) if line.strip()]
    with_lists = [line for line in lines if "\t" in line and re.search(r"\S \S|\[.+]$", line)]
    is_long = any(_SENTENCE.fullmatch(plain_name(cell)) for cell in "".join(lines[:1]).split("\t"))
    others = with_lists + [line for line in lines if re.fullmatch(r"\S*[,;]\S+", line)]
    return kind_of(path) in COLUMN_FILES or 2 * len(others) <= len(lines) and not is_long


def _column_file(path: Path, encoding: str) -> Columns:
    lines = lines_of(read_text(path, encoding))
    has_tabs = 2 * sum("\t" in line for line in lines) > sum(map(bool, lines))
    # A token may be a space, so only ASCII's spaces part columns, and beside tabs none do.
    rows = [re.split("\t" if has_tabs else "[ \t]+", line.rstrip(" \t")) for line in lines]
    # R quotes every text, and a spreadsheet those with a quote or a comma. Other quotes are text.
    quotes_all = 2 * sum(line.endswith('"') for line in lines) > sum(map(bool, lines))
    quoted = re.compile('".+"' if quotes_all else r'"[^"]*(,|"")([^"]|"")*"')
    if has_tabs or quotes_all:
        rows = [[c[1:-1].replace('""', '"') if quoted.fullmatch(c) else c for c in r] for r in rows]
    widths = collections.Counter(len(row) for row in rows if row != [""])
    if not widths:
        raise UserError(f"{path.name} is empty.")
    width = widths.most_common(1)[0][0]
    sentences = list(_sentences(rows, width, path.name))
    if not sentences:
        raise UserError(f"{path.name} has no sentences.")
    names = [plain_name(cell) for cell in sentences[0][0][1]]
    if any(TOKENS.fullmatch(n) or n == "text" for n in names) and any(map(TAGS.fullmatch, names)):
        sentences = [s for s in (sentences[0][1:], *sentences[1:]) if s]
    elif width == len(_CONLLU) and names[0] == "1":
        names = list(_CONLLU)
    else:
        names = [str(number) for number in range(1, width + 1)]
    columns = {
        name: [[row[place].strip() or row[place] for _, row in s] for s in sentences]
        for place, name in enumerate(names)
    }
    return Columns(columns, path.name, [sentence[0][0] for sentence in sentences])


def _sentences(rows: list[list[str]], width: int, name: str) -> Iterator[list[tuple[int, list]]]:
    sentence: list[tuple[int, list]] = []
    for number, row in enumerate([*rows, [""]], 1):
        is_comment = row[0].startswith("#") and (len(row) != width or "=" in "".join(row))
        # CoNLL-U has lines for contractions and for words that are left unsaid.
        is_no_token = width == len(_CONLLU) and re.fullmatch(r"\d+[-.]\d+", row[0])
        if not "".join(row).strip() or row[0] == "-DOCSTART-":
            yield from [sentence] if sentence else []
            sentence = []
        elif len(row) == width and not is_comment and not is_no_token:
            sentence.append((number, row))
        elif len(row) != width and not is_comment and number > 1:  # The first may be a title.
            raise UserError(
                f"{name}, line {number}, has {len(row)} columns, where most lines have {width}. "
                "Give a token and its tag a line, and an empty line after each sentence."
            )


def _table_columns(table: Table) -> Columns:
    """A row is a sentence. Or it is a token, and ids or empty rows part the sentences."""
    columns = {plain_name(name): table.lists(name, str.split) for name in table.columns}
    starts = np.diff(table.frame.index, prepend=-2) > 1
    for name in (name for name in table.columns if _SENTENCE.fullmatch(plain_name(name))):
        ids = table.frame[name].ffill()
        if 2 * ids.nunique() <= len(ids):
            starts = (ids != ids.shift()).to_numpy()
            del columns[plain_name(name)]
    if table.listed or any(
        2 * sum(len(c) > 1 for c in cells) > len(cells) for cells in columns.values()
    ):
        return Columns(columns, table.name, list(table.frame.index))
    if not any(TOKENS.fullmatch(name) or TAGS.fullmatch(name) for name in columns):
        raise UserError(f"{table.name} has a token a row, so it needs a header such as token,tag.")
    if starts.sum() == 1 and not any(map(TOKENS.fullmatch, columns)):
        raise UserError(
            f"{table.name} has no tag for each token. To label whole texts, use sentiment."
        )
    bounds = list(itertools.pairwise([*np.flatnonzero(starts), len(starts)]))
    by_sentence = {
        name: [[" ".join(cell) for cell in cells[start:end]] for start, end in bounds]
        for name, cells in columns.items()
    }
    return Columns(by_sentence, table.name, list(table.frame.index[starts]))
