"""Sentence pairs from a table, from two aligned files, or from a folder of those."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import count, note
from seqjax.data.config import part_named
from seqjax.data.opening import kind_of, lines_of, read_text
from seqjax.data.sources import locate, paths_in, visible
from seqjax.data.splits import held_out_part
from seqjax.data.tables.reading import as_frame, read_table
from seqjax.data.tables.table import Table, plain_name
from seqjax.data.texts import column_texts, wordy_columns
from seqjax.tasks.translate.config import TranslateConfig

_LANGUAGE = re.compile(
    r"(?!id$|no$)[a-z]{2}([-_][a-z]{2,4})?|\w{3,}(ish|ese|ian)|german|french|dutch|czech|thai|greek"
    r"|arabic|hindi|korean|.*(ภาษา|ไทย|อังกฤษ|[文语])"
)
_SIDES = [
    re.compile(f"({names})s?(.?(text|sentence))?")
    for names in (
        "source|src|input|question|prompt|msgid",
        "target|tgt|output|answer|response|msgstr",
    )
]
_HEADING = re.compile(
    rf"{_LANGUAGE.pattern}|[a-z]{{2,3}}|[01]|deutsch|français|español"
    r"|.*(source|target|text|sentence|translation|input|output|question|answer|column_).*"
)


@dataclasses.dataclass(frozen=True)
class Pairs:
    sources: list[str]
    targets: list[str]
    # The columns, or the files' suffixes.
    sides: tuple[str, str]
    notes: tuple[str, ...] = ()


def read_parts(data: Any, config: TranslateConfig, like: Sequence[str] = ()) -> dict[str, Pairs]:
    """The splits that `data` has, or all of it as train. Sides named as in `like` come first."""
    if not isinstance(data, str | Path):
        frame = as_frame(data).rename(columns={0: "column_1", 1: "column_2"})
        return {"train": _from_table(read_table(frame, prose=True), config, like, named=True)}
    paths = [locate(path, folders=True) for path in paths_in(str(data))]
    if len(paths) == 2:
        return {"train": _from_files(paths, _with_sides(config, like, map(_side, paths)))}
    if len(paths) > 2:
        raise UserError(f"{data} names {len(paths)} files. Give a table, or two aligned files.")
    if paths[0].is_dir():
        return _from_folder(paths[0], config, like)
    table = read_table(data, config.encoding, prose=True)
    return {"train": _from_table(table, config, like, named=False)}


def read_held_out(data: Any, part: str, config: TranslateConfig, like: Sequence[str]) -> Pairs:
    """Of a set with splits, only `part`."""
    return held_out_part(read_parts(data, config, like), part, data)


def _with_sides(
    config: TranslateConfig, sides: Sequence[str], names: Iterable[str]
) -> TranslateConfig:
    """With these sides, if both are among the names, and are more than a column's place."""
    named = {plain_name(side) for side in sides if not side.startswith("column_")}
    if len(named) == 2 and named <= set(map(plain_name, names)):
        return config.replaced({"source": sides[0], "target": sides[1]})
    return config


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
        raise UserError(
            f"Translation needs two sides, and {where} has only {listing(map(repr, names))}."
        )
    return source, target


def _from_table(table: Table, config: TranslateConfig, like: Sequence[str], named: bool) -> Pairs:
    config = _with_sides(config, like, table.columns)
    usual = [[c for c in table.columns if side.fullmatch(plain_name(c))] for side in _SIDES]
    if not (config.source or config.target) and all(len(found) == 1 for found in usual):
        # A question may need a third column, such as its context.
        is_whole = plain_name(usual[0][0]).startswith(("source", "src", "msgid"))
        if is_whole or len(wordy_columns(table, 2)) == 2:
            config = config.replaced({"source": usual[0][0], "target": usual[1][0]})
    asked = config.source.isdecimal() or config.target.isdecimal()
    names = (
        table.columns
        if config.source and config.target or asked
        else _sentence_columns(table, config)
    )
    sides = [names[place] for place in _chosen(names, config, table.name)]
    sources, targets = (column_texts(table, [name]) for name in sides)
    named |= bool(config.source or config.target) and not asked
    if not (named or _has_header(table)):
        sources, targets = [sides[0], *sources], [sides[1], *targets]
        sides = [f"column_{table.columns.index(name) + 1}" for name in sides]
    return _complete(Pairs(sources, targets, (sides[0], sides[1]), table.notes), table.name)


def _has_header(table: Table) -> bool:
    """Whether the first row names a side, or has only short words above longer texts."""
    lengths = table.frame.head(200).astype("str").apply(lambda cells: cells.str.len().median())
    short = all(name.isalpha() and 3 * len(name) <= 2 * lengths[name] for name in table.columns)
    return short or any(_HEADING.fullmatch(name.casefold()) for name in table.columns)


def _sentence_columns(table: Table, config: TranslateConfig) -> list[str]:
    """Those named for a language, or else those of varied text. Ids and topics are no side."""
    wordy, first = wordy_columns(table, 2), table.frame.head(1000)
    asked = {plain_name(config.source), plain_name(config.target)}
    languages = [c for c in wordy if _LANGUAGE.fullmatch(c.casefold()) or plain_name(c) in asked]
    varied = [column for column in wordy if first[column].nunique() > len(first) / 20]
    found = next(some for some in (languages, varied, wordy) if len(some) >= 2 or some is wordy)
    is_named = "column_2" not in table.columns and _has_header(table)
    if len(found) > 2 and found is not languages and is_named:
        raise UserError(
            f"Say which columns of {table.name} to translate, with --source and --target. It has "
            f"{listing(found)}."
        )
    return found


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
    """The language in a name such as train.de or train.de.txt.gz, or else the whole name."""
    name = path.name.lower().replace(".txt", "")
    return kind_of(Path(name))[1:] or path.name


def _from_folder(folder: Path, config: TranslateConfig, like: Sequence[str]) -> dict[str, Pairs]:
    found: dict[str, dict[str, Path]] = {}
    for file in filter(Path.is_file, visible(folder)):
        part = part_named(file.name)
        if part and found.setdefault(part, {}).setdefault(_side(file), file) != file:
            raise UserError(f"{folder} has several {part} files like {file.name}. Keep one.")
    if not (languages := list(found.get("test" if like and "train" not in found else "train", ()))):
        raise UserError(f"{folder} has no training files, such as train.de and train.en.")
    places = _chosen(languages, _with_sides(config, like, languages), f"the data of {folder}")
    sides, parts = [languages[place] for place in places], {}
    plain = config.replaced({"source": "", "target": ""})
    for part, files in found.items():
        if lacking := [side for side in sides if side not in files]:
            note(f"Note: the {part} files of {folder} are not used: none is for {lacking[0]}.")
        else:
            parts[part] = _from_files([files[side] for side in sides], plain)
    return parts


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
