"""From files to a job that has passed every check."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError
from seqjax.base.terminal import count
from seqjax.data.ragged import Ragged
from seqjax.data.splits import Hashes, given_parts, keys_seen, split_parts
from seqjax.tasks import task
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.tasks.translate.reading import Pairs, read_held_out, read_parts
from seqjax.text.codec import Codec
from seqjax.text.vocabulary import inherited_coverage
from seqjax.training.memory import require_memory_for_network

_HELD_OUT, _MOST_HELD_OUT = 0.2, 4000


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[TranslateConfig]):
    parts: dict[str, Pairs]
    # Of the sources that training and validation see.
    seen: Hashes
    # Each for the source, then the target. The ids are those of the training pairs.
    codecs: tuple[Codec, Codec]
    ids: tuple[Ragged, Ragged]


def read(config: TranslateConfig, data: Any, valid_data: Any, test_data: Any) -> dict[str, Pairs]:
    given = given_parts(config, data, valid_data, test_data)
    parts = read_parts(given.pop("train"), config)
    parts |= {
        name: read_held_out(part, name, config, parts["train"].sides)
        for name, part in given.items()
    }
    return parts


def prepare(config: TranslateConfig, given: dict[str, Pairs]) -> Problem:
    remarks = [line for part in given.values() for line in part.notes]
    parts, seen = _split(config, given, remarks)
    train = parts["train"]
    (source, sources), (target, targets) = (
        Codec.fit(config, lines, Path(config.init_from, side) if config.init_from else None)
        for side, lines in (("source", train.sources), ("target", train.targets))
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
    notes += [inherited_coverage(side.values) for side in (sources, targets) if config.init_from]
    hashes = {"data": digest(*parts.values())}
    pairs = int(fits.sum())
    batch_size = int(np.clip(2 ** round(np.log2(pairs / 200)), 16, 128))
    config = config.filled(
        epochs=int(np.clip(round(3000 * batch_size / pairs), 3, 40)), weight_decay=0.05
    )
    config = config.sized_for(pairs, batch_size, 0)
    words, longest = len(source) + len(target), lengths[:, fits].max()
    require_memory_for_network(config, config.embedding, longest, words, len(target))
    return Problem(
        config, hashes, notes, parts, seen, (source, target), (sources[fits], targets[fits])
    )


def digest(*parts: Pairs) -> str:
    return hashlib.sha256(repr([(p.sources, p.targets) for p in parts]).encode()).hexdigest()


def _split(
    config: TranslateConfig, given: dict[str, Pairs], notes: list[str]
) -> tuple[dict, Hashes]:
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
