"""From files to a job that has passed every check."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.files import digest, read_json
from seqjax.base.terminal import count
from seqjax.cells.config import is_cell
from seqjax.data.config import PARTS
from seqjax.data.splits import given_parts
from seqjax.tasks import task
from seqjax.tasks.sentiment import features
from seqjax.tasks.sentiment.config import BASELINES, SentimentConfig
from seqjax.tasks.sentiment.corpus import Corpus, make_corpus
from seqjax.tasks.sentiment.features import Bags, Sequences
from seqjax.tasks.sentiment.labels import sizes_of
from seqjax.tasks.sentiment.reading import Labelled, read_held_out, read_parts
from seqjax.text.embedding import Pretrained, pretrained
from seqjax.text.vector_files import vector_file
from seqjax.text.vocabulary import RESERVED, inherited_coverage
from seqjax.training.memory import require_memory, require_memory_for_network

_UNEVEN = 4
_KINDS = {"multiclass": "", "multilabel": ", any number a text", "ordinal": ", in order"}
_UNORDERED = "These numbers are taken as names. If they are ratings, give --label_type=ordinal."
_WIDEST_ONE_HOT = 4000
_MOST_NGRAMS, _MOST_WEIGHTS, _NARROW = 500_000, 6_000_000, 64


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[SentimentConfig]):
    corpus: Corpus
    columns: dict[str, Any]
    # None for a baseline. The inputs are the features of every text.
    features: Bags | Sequences | None = None
    inputs: Any = None
    start: Pretrained | None = None


def read(
    config: SentimentConfig, data: Any, valid_data: Any, test_data: Any, vectors: Any
) -> dict[str, Labelled]:
    given = given_parts(config, data, valid_data, test_data)
    if config.vectors:
        vector_file(config.vectors)
    parts = read_parts(given.pop("train"), config)
    parts |= {
        name: read_held_out(part, name, config, parts["train"]) for name, part in given.items()
    }
    return parts


def prepare(config: SentimentConfig, parts: dict[str, Labelled]) -> Problem:
    corpus = make_corpus(parts, config)
    config = _with_metric(config.filled(label_type=corpus.label_type), corpus)
    if config.model == "bow" and corpus.classes > _NARROW:
        config = config.filled(hidden=_NARROW)  # Fewer weights than a column for each class.
    config = config.with_model_defaults()
    # The corpus as it is split stands for all three files.
    hashes = {"data": corpus.digest(*PARTS)}
    hashes["vectors"] = digest(vector_file(config.vectors)) if config.vectors else ""
    columns = {"text": parts["train"].text_columns, "label": parts["train"].label_column}
    problem = Problem(config, hashes, _described(corpus, parts["train"]), corpus, columns)
    if config.model in BASELINES:
        return problem
    problem = _with_bags(problem) if config.model == "bow" else _with_sequences(problem)
    assert problem.features is not None
    features.require_features(problem.features)
    config = _sized(problem.config, len(corpus.split["train"]))
    if config.model == "bow":
        require_memory(
            len(problem.features) * (config.hidden or corpus.classes), 0, "--hidden or --vocab_size"
        )
    else:
        width = config.embedding or len(problem.features)
        steps = problem.inputs.lengths.max() // (1 if is_cell(config.model) else 10)
        require_memory_for_network(config, width, steps, len(problem.features))
    return dataclasses.replace(problem, config=config)


def _with_metric(config: SentimentConfig, corpus: Corpus) -> SentimentConfig:
    needed = {"mae": "ordinal", "micro_f1": "multilabel"}
    if needed.get(config.metric or "", config.label_type) != config.label_type:
        raise UserError(
            f"--metric={config.metric} needs --label_type={needed[config.metric or '']}."
        )
    sizes = sizes_of(corpus.labels_of("train"), corpus.classes)
    # Accuracy hardly notices a rare class that is never found.
    usual = "macro_f1" if sizes.max() > _UNEVEN * sizes.min() else "accuracy"
    return config.filled(
        metric={kind: name for name, kind in needed.items()}.get(config.label_type, usual)
    )


def _with_bags(problem: Problem) -> Problem:
    config, corpus = problem.config, problem.corpus
    config = config.filled(char_ngrams=features.default_char_ngrams(config, corpus))
    most = features.most_ngrams(_MOST_NGRAMS, config.hidden or corpus.classes, _MOST_WEIGHTS)
    if config.init_from:
        bags = Bags.load(Path(config.init_from, "features"), config)
        labels = read_json(Path(config.init_from, "labels.json"))["classes"]
        if not config.hidden and labels != corpus.names[: corpus.classes]:
            raise UserError(
                f"All weights of --init_from are for its own labels, {listing(labels, 5)}. "
                "Train without it."
            )
        inputs = bags(corpus.texts)
    else:
        bags, inputs = Bags.fit(config, corpus, config.vocab_size or most)
    sizes = [f"{len(view.ngrams):,} n-grams of {name}" for name, view in bags.views.items()]
    problem.notes.append(f"Features: {' and '.join(sizes)}, as {config.weighting}.")
    problem.notes.extend(_on_tokens(next(iter(bags.views.values())).sequences, problem))
    return dataclasses.replace(problem, config=config, features=bags, inputs=inputs)


def _with_sequences(problem: Problem) -> Problem:
    config, corpus, start = problem.config, problem.corpus, None
    stored = Path(config.init_from, "features")
    # A language model has its tokenizer at the top of its folder.
    stored = stored if stored.exists() else stored.parent
    sequences = (
        Sequences.load(stored, config) if config.init_from else Sequences.fit(config, corpus)
    )
    problem.notes.append(f"Vocabulary: {len(sequences):,} {config.tokenizer}.")
    problem.notes.extend(_on_tokens(sequences, problem))
    if config.vectors:
        start = pretrained(
            config.vectors, sequences.vocabulary, config.embedding, config.lowercase, config.freeze
        )
        sequences = sequences.extended(start)
        problem.notes.append(
            _coverage(start, sequences(corpus.texts)[corpus.split["valid"]].values)
        )
    usual = 64 if is_cell(config.model) else 128
    config = config.filled(embedding=start.matrix.shape[1] if start else usual)
    if config.embedding == 0 and len(sequences) > _WIDEST_ONE_HOT:
        raise UserError(f"One-hot inputs need a --vocab_size of at most {_WIDEST_ONE_HOT:,}.")
    return dataclasses.replace(
        problem, config=config, features=sequences, inputs=sequences(corpus.texts), start=start
    )


def _coverage(start: Pretrained, valid_ids: np.ndarray) -> str:
    covered = np.append(start.covered, np.ones(len(start.others.words), bool))
    return (
        f"The vectors cover {start.covered.sum():,} of {len(start.covered) - len(RESERVED):,} "
        f"words in training, and {covered[valid_ids].mean():.1%} of the validation tokens. The run "
        f"keeps {len(start.others.words):,} more for new texts."
    )


def _sized(config: SentimentConfig, examples: int) -> SentimentConfig:
    is_bag = config.model == "bow"
    batch_size = int(np.clip(2 ** round(np.log2(examples / 100)), 16, 256 if is_bag else 64))
    batches = -(-examples // min(config.batch_size or batch_size, examples))
    steps, fewest, is_adam = 1000 if is_bag else 2000, 4, config.optimizer.startswith("adam")
    is_small_cell = config.block == "plain" and config.hidden <= 64
    if is_adam and is_small_cell and not (config.init_from or config.vectors):
        # It stands a high rate, and then soon overfits.
        steps, fewest, config = 500, 2, config.filled(learning_rate=0.01)
    if is_adam and is_bag and not config.hidden:
        if config.char_ngrams:  # Most are rare, and a small epsilon would move them as far as any.
            epsilon = 0.25 / (config.batch_size or batch_size)
            config = config.filled(learning_rate=0.03, epsilon=epsilon)
        config = config.filled(learning_rate=0.01)
    config = config.filled(epochs=int(np.clip(round(steps / batches), fewest, 30)))
    return config.filled(weight_decay=0.01, epsilon=1e-7).sized_for(examples, batch_size, 0)


def _described(corpus: Corpus, found: Labelled) -> list[str]:
    sizes = sizes_of(corpus.labels_of("train"), corpus.classes)
    classes = listing(f"{name} ({size:,})" for name, size in zip(corpus.names, sizes, strict=False))
    train, valid, test = (len(rows) for rows in corpus.split.values())
    are_numbers = len(sizes) > 2 and all(map(str.isdecimal, corpus.names))
    where = f" in {' and '.join(found.text_columns)}, labels in {found.label_column}"
    return [
        f"Texts{where * bool(found.label_column)}: {train:,} to train, {valid:,} to validate, "
        f"{test:,} to test.",
        f"Classes{_KINDS[corpus.label_type]}: {classes}.",
        *([_UNORDERED] if are_numbers and corpus.label_type == "multiclass" else []),
        *[f"Note: {'; '.join(corpus.notes)}."] * bool(corpus.notes),
    ]


def _on_tokens(sequences: Sequences, problem: Problem) -> Iterator[str]:
    corpus = problem.corpus
    if problem.config.init_from:
        yield inherited_coverage(sequences(corpus.texts)[corpus.split["train"]].values)
    if cut := (corpus.texts.tokens(sequences.tokenizer).codes.lengths > sequences.longest).sum():
        yield f"{count(cut, 'text')} cut at {sequences.longest:,} tokens, by --max_length."
