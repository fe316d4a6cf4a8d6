"""From files to a job that has passed every check."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from seqjax.data.ragged import Ragged
from seqjax.data.splits import Keys, keys_seen, split_parts
from seqjax.errors import UserError
from seqjax.terminal import count
from seqjax.text.codec import Codec
from seqjax.training.room import require_room, stack_size
from seqjax.translate.config import TranslateConfig
from seqjax.translate.reading import Pairs, read_held_out, read_parts

_HELD_OUT, _MOST_HELD_OUT = 0.2, 4000


@dataclasses.dataclass(frozen=True)
class Problem:
    config: TranslateConfig
    hashes: dict[str, str]
    notes: list[str]
    parts: dict[str, Pairs]
    # Of the sources that training and validation see.
    seen: Keys
    # Each for the source, then the target. The ids are those of the training pairs.
    codecs: tuple[Codec, Codec]
    ids: tuple[Ragged, Ragged]


def read(config: TranslateConfig, data: Any, valid_data: Any, test_data: Any) -> dict[str, Pairs]:
    if not config.data:
        raise UserError("Give the sentence pairs with --data=FILE.")
    parts = read_parts(data, config)
    for name, given in {"valid": valid_data, "test": test_data}.items():
        if getattr(config, f"{name}_data"):
            parts[name] = read_held_out(given, name, config, parts["train"].sides)
    return parts


def prepare(config: TranslateConfig, given: dict[str, Pairs]) -> Problem:
    remarks = [line for part in given.values() for line in part.notes]
    parts, seen = _split(config, given, remarks)
    train = parts["train"]
    (source, sources), (target, targets) = (
        Codec.fit(config, s) for s in (train.sources, train.targets)
    )
    lengths = np.stack([sources.lengths, targets.lengths])
    fits = (lengths.min(0) > 0) & (lengths.max(0) <= config.max_length)
    if not fits.any():
        raise UserError(f"Every pair is longer than --max_length={config.max_length}. Raise it.")
    remarks += [f"left out {count((~fits).sum(), 'pair')} past --max_length"] * (not fits.all())
    notes = [
        f"From {train.sides[0]} into {train.sides[1]}: {fits.sum():,} pairs to train, "
        f"{len(parts['valid'].sources):,} to validate, {len(parts['test'].sources):,} to test.",
        f"Vocabularies: {len(source):,} and {len(target):,} {config.tokenizer}.",
        *[f"Note: {'; '.join(remarks)}."] * bool(remarks),
    ]
    hashes = {"data": digest(*parts.values())}
    pairs = int(fits.sum())
    batch_size = int(np.clip(2 ** round(np.log2(pairs / 200)), 16, 128))
    config = config.filled(
        epochs=int(np.clip(round(3000 * batch_size / pairs), 3, 40)), weight_decay=0.05
    )
    config = config.sized_for(pairs, batch_size, 0)
    longest = lengths[:, fits].max()
    parameters, activations = stack_size(config, config.embedding, longest)
    tables = (len(source) + len(target)) * config.embedding
    logits = 2 * (config.batch_size or 1) * longest * len(target)
    flags = "--hidden, --layers, --embedding, --vocab_size, --batch_size or --max_length"
    require_room(1.5 * parameters + tables, 1.5 * activations + logits, flags)
    return Problem(
        config, hashes, notes, parts, seen, (source, target), (sources[fits], targets[fits])
    )


def digest(*parts: Pairs) -> str:
    return hashlib.sha256(repr([(p.sources, p.targets) for p in parts]).encode()).hexdigest()


def _split(config: TranslateConfig, given: dict[str, Pairs], notes: list[str]) -> tuple[dict, Keys]:
    """By source sentence, so that one with several translations stays on one side."""
    sources = [text for part in given.values() for text in part.sources]
    targets = [text for part in given.values() for text in part.targets]
    held_out = min(_HELD_OUT, _MOST_HELD_OUT / len(sources))
    keys, split = split_parts({n: p.sources for n, p in given.items()}, config, held_out, notes)
    parts = {}
    for name, rows in split.items():
        # A given part keeps its order, so that its translations line up with its file.
        rows = np.sort(rows) if name != "train" else rows
        parts[name] = Pairs(
            [sources[r] for r in rows], [targets[r] for r in rows], given["train"].sides
        )
    return parts, keys_seen(keys, split)
