"""Sentence pairs from a table, from two aligned files, or from a folder of those."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.data.config import SPLIT_NAMES
from seqjax.data.opening import kind_of, lines_of, read_text
from seqjax.data.reading import read_table
from seqjax.data.sources import locate, paths_in, visible
from seqjax.data.splits import held_out_part
from seqjax.data.tables import Table, plain_name
from seqjax.data.texts import column_texts, wordy_columns
from seqjax.errors import UserError, listing
from seqjax.terminal import count
from seqjax.translate.config import TranslateConfig

_HEADING = re.compile(
    r"[a-z]{2,3}([-_][a-z]{2,4})?|.*(source|target|text|sentence|translation|input|output|column_).*"
    r"|\w+(ish|ese|an|ch|ic|ai|ek|di)|.*(ภาษา|ไทย|อังกฤษ|[文语])"
)


@dataclasses.dataclass(frozen=True)
class Pairs:
    sources: list[str]
    targets: list[str]
    # The columns, or the files' suffixes.
    sides: tuple[str, str]
    notes: tuple[str, ...] = ()

    def turned(self) -> "Pairs":
        return Pairs(self.targets, self.sources, (self.sides[1], self.sides[0]), self.notes)


def read_parts(data: Any, config: TranslateConfig) -> dict[str, Pairs]:
    """The splits that `data` has, or all of it as train."""
    if not isinstance(data, str | Path):
        frame = pd.DataFrame(data).rename(columns={0: "column_1", 1: "column_2"})
        return {"train": _from_table(read_table(frame, prose=True), config, named=True)}
    paths = [locate(path, folders=True) for path in paths_in(str(data))]
    if len(paths) == 2:
        return {"train": _from_files(paths, config)}
    if len(paths) > 2:
        raise UserError(f"{data} names {len(paths)} files. Give a table, or two aligned files.")
    if paths[0].is_dir():
        return _from_folder(paths[0], config)
    return {
        "train": _from_table(read_table(data, config.encoding, prose=True), config, named=False)
    }


def read_held_out(data: Any, part: str, config: TranslateConfig, sides: Sequence[str]) -> Pairs:
    """Of a set with splits, only `part`. Its sides go by the names of the training `sides`."""
    parts = read_parts(data, config)
    found, wanted = ([plain_name(side) for side in both] for both in (parts["train"].sides, sides))
    if found == wanted[::-1] != wanted and not found[0].startswith("column_"):
        parts = {name: pairs.turned() for name, pairs in parts.items()}
    return held_out_part(parts, part, data)


def _chosen(names: list[str], config: TranslateConfig, where: str) -> tuple[int, int]:
    """The places of source and target. One that is not named is the first of the others."""

    def place(flag: str, name: str) -> int | None:
        plain = [plain_name(candidate) for candidate in names]
        if plain_name(name) in plain:
            return plain.index(plain_name(name))
        if name and not (name.isdecimal() and 1 <= int(name) <= len(names)):
            raise UserError(
                f"--{flag}={name}: {where} has {listing(names)}. Give one, or its number."
            )
        return int(name) - 1 if name else None

    given = [place("source", config.source), place("target", config.target)]
    others = (index for index in range(len(names)) if index not in given)
    source, target = (next(others, None) if index is None else index for index in given)
    if source is None or target is None or source == target:
        raise UserError(f"Translation needs two sides, and {where} has {listing(names)}.")
    return source, target


def _from_table(table: Table, config: TranslateConfig, named: bool) -> Pairs:
    asked = config.source.isdecimal() or config.target.isdecimal()
    names = table.columns if config.source and config.target or asked else wordy_columns(table, 2)
    sides = [names[place] for place in _chosen(names, config, table.name)]
    sources, targets = (column_texts(table, [name]) for name in sides)
    named |= bool(config.source or config.target) and not asked
    if not named and not any(_HEADING.fullmatch(name.casefold()) for name in table.columns):
        # Nothing in the first row names a language, so it is a pair like the rest.
        sources, targets = [sides[0], *sources], [sides[1], *targets]
        sides = [f"column_{table.columns.index(name) + 1}" for name in sides]
    return _complete(Pairs(sources, targets, (sides[0], sides[1]), table.notes), table.name)


def _from_files(paths: list[Path], config: TranslateConfig) -> Pairs:
    suffixes = [_side(path) for path in paths]
    paths = [paths[place] for place in _chosen(suffixes, config, "the pair of files")]
    texts = [read_text(path, config.encoding).rstrip() for path in paths]
    sources, targets = ([line.strip() for line in lines_of(text)] for text in texts)
    if len(sources) != len(targets):
        raise UserError(
            f"{paths[0].name} has {len(sources):,} lines and {paths[1].name} has {len(targets):,}. "
            "Each line must be the translation of the same line of the other."
        )
    return _complete(Pairs(sources, targets, (_side(paths[0]), _side(paths[1]))), paths[0].name)


def _side(path: Path) -> str:
    return path.name if kind_of(path) in ("", ".txt") else kind_of(path)[1:]


def _from_folder(folder: Path, config: TranslateConfig) -> dict[str, Pairs]:
    found: dict[str, dict[str, Path]] = {}
    for file in filter(Path.is_file, visible(folder)):
        for word in SPLIT_NAMES.keys() & re.split(r"[\W_]", file.name.lower()):
            files = found.setdefault(SPLIT_NAMES[word], {})
            if files.setdefault(kind_of(file)[1:], file) != file:
                raise UserError(f"{folder} has several {word} files like {file.name}. Keep one.")
    if not (languages := list(found.get("train", ()))):
        raise UserError(f"{folder} has no training files, such as train.de and train.en.")
    sides = [
        languages[place] for place in _chosen(languages, config, f"the training data of {folder}")
    ]
    plain = dataclasses.replace(config, source="", target="")
    whole = {part: files for part, files in found.items() if files.keys() >= set(sides)}
    return {
        part: _from_files([files[side] for side in sides], plain) for part, files in whole.items()
    }


def _complete(found: Pairs, name: str) -> Pairs:
    """Each sentence on one line, and no pair with an empty side."""
    both = zip(found.sources, found.targets, strict=True)
    kept = [(" ".join(a.split()), " ".join(b.split())) for a, b in both if a and b]
    if not kept:
        raise UserError(f"{name} has no pair of sentences.")
    lost = len(found.sources) - len(kept)
    notes = [*found.notes, *[f"left out {count(lost, 'pair')} with an empty side"] * bool(lost)]
    sources, targets = map(list, zip(*kept, strict=True))
    return Pairs(sources, targets, found.sides, tuple(f"{name}: {line}" for line in notes))
