"""From files to a job that has passed every check."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError
from seqjax.data.passages import files_of, pieces
from seqjax.data.splits import given_parts
from seqjax.tasks import task
from seqjax.tasks.word2vec.config import LEARNING_RATES, Word2VecConfig
from seqjax.tasks.word2vec.corpus import Corpus
from seqjax.text.benchmarks import Benchmarks
from seqjax.text.config import TextConfig
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import RESERVED, Vocabulary
from seqjax.training.memory import require_memory

_WIDEST_SOFTMAX = 20_000
_ENOUGH_TOKENS = 10_000_000


@dataclasses.dataclass(eq=False)
class Source:
    # By the setting's name. Text is read when the tokenizer is known.
    texts: dict[str, Any]
    benchmarks: Benchmarks


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[Word2VecConfig]):
    tokenizer: Tokenizer
    corpora: dict[str, Corpus]
    words: list[str]
    counts: np.ndarray
    benchmarks: Benchmarks


def read(config: Word2VecConfig, analogies: str, word_pairs: str, **texts: Any) -> Source:
    given = given_parts(config, **texts).items()
    texts = {"data" if part == "train" else f"{part}_data": text for part, text in given}
    for name, text in texts.items():
        if isinstance(text, str | Path):
            texts[name] = files_of(text)
        elif isinstance(text, Iterator):
            texts[name] = list(text)
    return Source(texts, Benchmarks.read(config))


def prepare(config: Word2VecConfig, source: Source) -> Problem:
    cutting = TextConfig(**{name: getattr(config, name) for name in TextConfig.names()})
    size = config.vocab_size if config.tokenizer == "subwords" else None
    cutting = dataclasses.replace(cutting, min_count=1, vocab_size=size)
    tokenizer, corpora = _corpora(source, cutting, config.encoding, config.text)
    for name in ("test_data", "valid_data") if config.held_out else ():
        if name not in corpora:
            rest, end = corpora["data"].cut(config.held_out / 2)
            corpora = corpora | {"data": rest, name: end}
    corpus, size = corpora["data"], config.vocab_size and config.vocab_size + len(RESERVED)
    words = list(Vocabulary.fit(corpus.counts, size, config.min_count).known)
    counts, tokens = np.array([corpus.counts[word] for word in words]), sum(corpus.counts.values())
    if len(words) < 2:
        raise UserError(
            f"The text has {tokens:,} tokens, and {len(words)} of them occur {config.min_count} "
            "times or more. Give more text, or a lower --min_count."
        )
    for name in (name for name in corpora if not corpora[name].has_neighbours(words)):
        raise UserError(
            f"No line has two words of the vocabulary in the {name.replace('_', ' ')}, and a "
            "window does not cross the end of a line."
        )
    if config.objective == "softmax" and len(words) > _WIDEST_SOFTMAX:
        raise UserError(
            f"--objective=softmax takes at most {_WIDEST_SOFTMAX:,} words, not {len(words):,}. "
            "Give a --vocab_size, or use negative sampling."
        )
    require_memory(2 * len(words) * config.dimension, 0, "--dimension or --vocab_size", copies=3)
    source.benchmarks.require_coverage(words)
    epochs = int(np.clip(_ENOUGH_TOKENS // counts.sum(), 5, 50))
    config = config.filled(epochs=epochs, patience=0)
    if config.optimizer == "sgd":
        config = config.filled(learning_rate=LEARNING_RATES[config.model])
    else:
        batch_size = int(np.clip(corpus.size // 100, 256, 16_384))
        config = config.filled(weight_decay=0.01).sized_for(corpus.size, batch_size, 0)
    config = config.filled(subsample=max(1e-3, round(1 / len(words), 4)))
    hashes = source.benchmarks.hashes | {name: found.digest for name, found in corpora.items()}
    notes = [
        f"Text: {tokens:,} tokens. The vocabulary has {len(words):,} words, which cover "
        f"{counts.sum() / tokens:.1%} of them."
    ]
    return Problem(config, hashes, notes, tokenizer, corpora, words, counts, source.benchmarks)


@functools.lru_cache(maxsize=1)
def _corpora(
    source: Source, cutting: TextConfig, encoding: str, columns: tuple[str, ...]
) -> tuple[Tokenizer, dict[str, Corpus]]:
    """Cached, since the runs of an ablation mostly cut their text alike."""
    read = functools.partial(pieces, encoding=encoding, columns=columns)
    tokenizer = Tokenizer.fit(cutting, ([piece] for piece in read(source.texts["data"])))
    return tokenizer, {name: Corpus(read(text), tokenizer) for name, text in source.texts.items()}
