"""From files to a job that has passed every check."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.terminal import note
from seqjax.data.config import PARTS, part_named
from seqjax.data.opening import lines_of
from seqjax.data.passages import pieces
from seqjax.data.sources import files_in, visible
from seqjax.data.splits import given_parts, inherited
from seqjax.tasks import task
from seqjax.tasks.lm.config import LmConfig
from seqjax.tasks.lm.overlap import MOST_SEEN, NOTEWORTHY, fingerprints, share_seen
from seqjax.text.codec import Codec, with_line_ends
from seqjax.text.vocabulary import UNKNOWN, inherited_coverage
from seqjax.training.batches import Batches
from seqjax.training.memory import require_memory_for_network

_HELD_OUT, _MOST_HELD_OUT = 0.1, 2_000_000
_MOST_CHARACTERS = 500_000_000


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[LmConfig]):
    codec: Codec
    # Each part as one run of token ids.
    streams: dict[str, np.ndarray]


def read(config: LmConfig, data: Any, valid_data: Any, test_data: Any) -> dict[str, str]:
    given = given_parts(config, data, valid_data, test_data)
    given = (_splits_in(data) or {"train": data}) | {p: given[p] for p in given if p != "train"}
    return {
        p: whole_text(pieces(given[p], config.encoding, config.text)) for p in PARTS if p in given
    }


def _splits_in(data: Any) -> dict[str, Any]:
    """A folder's files by part, if most of its text is named for one, as ptb.train.txt is."""
    if not isinstance(data, str | Path) or not (folder := Path(data).expanduser()).is_dir():
        return {}
    found = dict[Any, list[Path]]()
    for entry in visible(folder):
        files = files_in(entry) if entry.is_dir() else [entry]
        found.setdefault(part_named(entry.name), []).extend(files)
    sizes = {part: sum(file.stat().st_size for file in files) for part, files in found.items()}
    others = found.pop(None, [])
    if "train" not in found or len(found) < 2 or 2 * sizes.get(None, 0) > sum(sizes.values()):
        return {}
    if others:
        note(f"Note: not read, since no part is named: {listing(file.name for file in others)}.")
    return found


def whole_text(texts: Iterable[str]) -> str:
    found, size = [], 0
    for piece in texts:
        found.append(piece)
        if (size := size + len(piece)) > _MOST_CHARACTERS:
            raise UserError(f"A language model takes at most {_MOST_CHARACTERS:,} characters.")
    return "".join(found)


def stream(codec: Codec, text: str) -> np.ndarray:
    """The ids of a text, with one for each newline."""
    return with_line_ends(codec.encode(text.split("\n"))).values[:-1]


def prepare(config: LmConfig, given: dict[str, str]) -> Problem:
    texts = _split(config, given)
    codec, ids = Codec.fit(
        config, lines_of(texts["train"]), Path(config.init_from) if config.init_from else None
    )
    streams = {"train": with_line_ends(ids).values} | {
        p: stream(codec, texts[p]) for p in PARTS[1:]
    }
    train, valid, test = map(len, streams.values())
    if train <= 2 * config.max_length or len(codec) < 5 or not (valid and test):
        raise UserError(
            f"There is too little text: {train:,} tokens to train on, of {len(codec) - 2:,} kinds, "
            f"{valid:,} to validate and {test:,} to test."
        )
    notes = [f"Text: {train:,} tokens to train, {valid:,} to validate, {test:,} to test."]
    notes += [f"{line}." for line in config.on_split(given)]
    notes += [
        f"Vocabulary: {len(codec):,} {config.tokenizer}. {(streams['test'] == UNKNOWN).mean():.2%} "
        "of the test tokens are [UNK], which is scored as a token like any other."
    ]
    notes += [inherited_coverage(streams["train"])] if config.init_from else []
    notes += _on_overlap(streams, given)
    if len(learned := inherited(config)) and share_seen(streams["test"], learned) > MOST_SEEN:
        raise UserError("--init_from has learned from the test text. Give another as --test_data.")
    content = hashlib.sha256("\0".join(texts[part] for part in PARTS).encode()).hexdigest()
    chunks = train // config.max_length
    # Muon gets further in fewer steps than the other optimizers do.
    passes, most = (8, 1000) if config.optimizer == "muon" else (20, 2500)
    steps = int(np.clip(passes * chunks // (config.batch_size or 32), 200, most))
    config = config.filled(weight_decay=0.1).sized_for(chunks, min(32, chunks // 4 + 1), steps)
    require_memory_for_network(config, config.embedding, config.max_length, len(codec), len(codec))
    return Problem(config, {"data": content}, notes, codec, streams)


def _on_overlap(streams: dict[str, np.ndarray], given: Container[str]) -> Iterator[str]:
    learned = fingerprints(streams["train"])
    for part in PARTS[1:]:
        seen = share_seen(streams[part][:_MOST_HELD_OUT], learned)
        overlap = f"About {seen:.0%} of the {part} text is in the training text too"
        if part in given and seen > MOST_SEEN:
            raise UserError(f"{overlap}. Give another.")
        if seen > NOTEWORTHY:
            yield f"{overlap}, which flatters its loss."


def _split(config: LmConfig, given: dict[str, str]) -> dict[str, str]:
    """Missing parts are cut from the end of the text, so that all tokenizers get the same ones."""
    texts, size = dict(given), len(given["train"])
    for part in PARTS[1:]:
        if given.get(part, "").strip() and given[part].strip() in given["train"]:
            raise UserError(f"All the {part} text is in the training text too. Give another.")
    missing = [part for part in PARTS if part not in given]
    shares = config.shares(missing, min(_HELD_OUT, _MOST_HELD_OUT / max(size, 1)))
    if config.folds and "valid" in given:
        raise UserError("--folds cuts its own validation text from the data. Give none.")
    for part in reversed(missing):
        text = texts["train"]
        if part == "valid" and config.folds and config.fold:  # Earlier folds end earlier.
            later = (config.folds - config.fold) * round(size * shares[part])
            text = text[: max(len(text) - later, 0)]
        cut = max(len(text) - round(size * shares[part]), 0)
        near = text[cut : cut + min(200, (len(text) - cut) // 2)]
        cut += found.end() if (found := re.search("\n", near) or re.search(" ", near)) else 0
        texts["train"], texts[part] = text[:cut], text[cut:]
    return texts


def batches_of(tokens: np.ndarray, config: LmConfig) -> Batches:
    data = tokens, np.arange(config.max_length + 1)
    return Batches(data, functools.partial(chunk_starts, len(tokens), config), _gather)


def _gather(data: tuple[Any, Any], starts: Any) -> tuple[Any, Any]:
    """Each row's chunk with the token after it, and which rows are not padding."""
    tokens, steps = data
    return tokens[(starts[:, None] + steps[None]) % len(tokens)], starts >= 0


def chunk_starts(tokens: int, config: LmConfig, epoch: int) -> np.ndarray:
    """Where each row of each batch starts. A row goes on where it ended in the batch before.

    The text is a ring. Each pass over it starts at a place of its own.
    """
    lane, length = tokens // config.batch_size, config.max_length
    steps = np.arange(config.steps_per_epoch) + epoch * config.steps_per_epoch
    passes, places = np.divmod(steps, -(-lane // length))
    numbers: list[int] = passes.tolist()
    shifts = {p: np.random.default_rng([config.seed, p]).integers(tokens) for p in set(numbers)}
    firsts = np.array([shifts[p] for p in numbers]) + places * length
    return (firsts[:, None] + lane * np.arange(config.batch_size)) % tokens
