"""Deals examples into training, validation and test data, so that no text is on two sides."""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt64

from seqjax.base.errors import UserError, listing
from seqjax.base.files import replacing
from seqjax.base.terminal import count
from seqjax.data.config import PARTS, SplitConfig

SEEN = "seen.npy"
FLATTERING = (
    "The run has learned from this data, so scores on it would flatter it. Give other data, or "
    "--include_seen."
)
_DEALT_ANEW = (
    "held out only texts that --init_from has not learned, so to compare with another run give "
    "both --valid_data and --test_data"
)
_MARKS = re.compile("[。、「」“”‘’«»\u200b]")
_NONE = np.zeros(0, np.uint64)
Hashes = UInt64[np.ndarray, " example"]
Split = dict[str, Int[np.ndarray, " example"]]


def text_keys(texts: Sequence[str]) -> Hashes:
    """Equal for texts that differ only in case, spacing, Unicode form or stops and quotes."""
    return np.frombuffer(b"".join(hashlib.sha256(_bare(t)).digest()[:8] for t in texts), "<u8")


def _bare(text: str) -> bytes:
    text = text if text.isascii() else _MARKS.sub("", unicodedata.normalize("NFKC", text))
    return text.casefold().encode().translate(None, b" \t\r\n.,!?~'\"").replace(b"<br/>", b"")


def make_split(
    keys: Hashes,
    given: Int[np.ndarray, " example"],
    shares: Mapping[str, float],
    seed: int,
    notes: list[str],
    strata: Int[np.ndarray, " example"] | None = None,
    learned: Hashes = _NONE,
) -> Split:
    """`given` is each example's place in PARTS. `shares` of the training data fill missing parts,
    but not with texts that an earlier run has `learned`.

    The result depends on the texts, not on the order of the rows.
    """
    part, is_learned = given.copy(), np.isin(keys, learned)
    pool = np.flatnonzero((given == 0) & ~is_learned)
    if is_learned.any() and shares:
        # The parts keep their sizes, as long as half of the new texts are left to train on.
        more = min((given == 0).sum() / max(len(pool), 1), 0.5 / sum(shares.values()))
        shares = {name: share * max(more, 1) for name, share in shares.items()}
    if (known := is_learned & (given == 2)).any():
        notes.append(f"left out {count(known.sum(), 'test text')} that --init_from has learned")
        part[known] = -1
    strata = np.zeros(len(keys), int) if strata is None else strata
    part[pool] = _dealt(keys[pool], strata[pool], shares, seed)
    for side in (0, 1):
        leaks = (part == side) & np.isin(keys, keys[part > side])
        if leaks.any() and (leaks == (part == side)).all():
            raise UserError(
                f"Every text of the {PARTS[side]} data is also held out, so scores would mean "
                "nothing. Give different files."
            )
        if leaks.any():
            where = "held out" if side == 0 else "in test"
            notes.append(f"left out {count(leaks.sum(), f'{PARTS[side]} text')} also {where}")
        part[leaks] = -1
    order = np.lexsort((strata, keys))
    split = {name: order[part[order] == side] for side, name in enumerate(PARTS)}
    for name in (name for name in PARTS if not len(split[name])):
        if is_learned.any():
            raise UserError(f"--init_from has learned these texts. Give others as --{name}_data.")
        raise UserError(
            f"There are too few different texts ({len(np.unique(keys)):,}) to have any {name} "
            "data. Give more, or another --split."
        )
    return split


def held_out_part[Part](parts: Mapping[str, Part], part: str, data: object) -> Part:
    """Of `data` with splits, only `part`. Of data without, all."""
    if len(parts) > 1 and part not in parts:
        raise UserError(f"{data} has no {part} split, only {listing(parts)}.")
    return parts[part] if part in parts else next(iter(parts.values()))


def split_parts(
    texts: Mapping[str, Sequence[str]],
    config: SplitConfig,
    held_out: float,
    notes: list[str],
    strata: np.ndarray | None = None,
) -> tuple[Hashes, Split]:
    """For the given parts' texts, end to end. By default the missing parts take `held_out`."""
    keys = text_keys([text for part in texts.values() for text in part])
    given = np.repeat([PARTS.index(name) for name in texts], [len(t) for t in texts.values()])
    shares = config.shares([name for name in PARTS if name not in texts], held_out)
    deal = functools.partial(make_split, keys, given, shares, config.split_seed, strata=strata)
    split, learned = deal(remarks := list[str]()), inherited(config)
    # With the earlier run's own data and split, its held-out parts still serve.
    is_learned = np.isin(keys, learned)
    if is_learned.any() and not np.array_equal(is_learned, np.isin(keys, keys_seen(keys, split))):
        split = deal(remarks := [_DEALT_ANEW] * bool(shares), learned=learned)
    notes += remarks + config.on_split(texts)
    return keys, _fold(split, keys, strata, config) if config.folds else split


def _fold(split: Split, keys: Hashes, strata: np.ndarray | None, config: SplitConfig) -> Split:
    """Cross-validation over all but the test data, which no fold may have a say in."""
    assert config.folds and config.fold
    pool = np.append(split["train"], split["valid"])
    pool = pool[np.argsort(keys[pool], kind="stable")]
    distinct, first, group = np.unique(keys[pool], return_index=True, return_inverse=True)
    if len(distinct) < config.folds:
        raise UserError(f"--folds={config.folds} needs more than {len(distinct)} different texts.")
    chance = np.random.default_rng(config.split_seed).permutation(len(distinct))
    # Dealt in turn, class by class, so that every fold has its share of each.
    order = np.lexsort([chance, *([] if strata is None else [strata[pool[first]]])])
    is_valid = np.argsort(order)[group] % config.folds == config.fold - 1
    return split | {"train": pool[~is_valid], "valid": pool[is_valid]}


def keys_seen(keys: Hashes, split: Split) -> Hashes:
    """Of the texts that a model learns from or is chosen on."""
    return keys[np.append(split["train"], split["valid"])]


def inherited(config: Any) -> Hashes:
    """What the run of --init_from has learned from."""
    file = Path(config.init_from, SEEN)
    return np.load(file) if config.init_from and file.exists() else _NONE


def save_seen(run: Path, seen: Hashes, config: Any) -> None:
    with replacing(run / SEEN) as scratch:
        np.save(scratch, np.append(seen, inherited(config)))


def load_seen(run: Path) -> Hashes:
    return np.load(run / SEEN)


def unseen(texts: Sequence[str], run: Path, include_seen: bool, notes: list[str]) -> np.ndarray:
    """The rows that a run may be scored on."""
    is_seen = np.isin(text_keys(texts), load_seen(run)) & (not include_seen)
    if is_seen.all():
        raise UserError(FLATTERING)
    if is_seen.any():
        notes.append(f"{count(is_seen.sum(), 'text')} used in fitting, and so not scored")
    return np.flatnonzero(~is_seen)


def _dealt(keys: Hashes, strata: np.ndarray, shares: Mapping[str, float], seed: int) -> np.ndarray:
    distinct, group = np.unique(keys, return_inverse=True)
    stratum = np.full(len(distinct), strata.max(initial=0))
    np.minimum.at(stratum, group, strata)
    order = np.random.default_rng(seed).permutation(len(distinct))
    part, seen, taken = np.zeros(len(distinct), int), 0, dict.fromkeys(shares, 0)
    for label in np.unique(stratum):
        members = order[stratum[order] == label]
        seen += len(members)
        # Running totals, so that many small classes are not all rounded the same way.
        for name in reversed(list(shares)):
            size = max(min(round(seen * shares[name]) - taken[name], len(members) - 1), 0)
            part[members[:size]], members = PARTS.index(name), members[size:]
            taken[name] += size
    return part[group]


def given_parts(config: Any, data: Any, valid_data: Any, test_data: Any) -> dict[str, Any]:
    """The inputs that were given, by part."""
    if not config.data:
        raise UserError("Give the data with --data=FILE.")
    named = zip(
        PARTS,
        (data, valid_data, test_data),
        (config.data, config.valid_data, config.test_data),
        strict=True,
    )
    return {part: source for part, source, name in named if name}
