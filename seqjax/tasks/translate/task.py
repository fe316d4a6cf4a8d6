"""A translator's run from start to end: training, translations, scores."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.files import write_json, write_text
from seqjax.base.terminal import note
from seqjax.data.buckets import training_groups
from seqjax.data.splits import SEEN, save_seen
from seqjax.report.example_scores import OWN
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.plots import Figure
from seqjax.report.tables import ResultTable
from seqjax.tasks.translate import scores
from seqjax.tasks.translate.config import SearchConfig
from seqjax.tasks.translate.data import Problem, digest, prepare, read
from seqjax.tasks.translate.model import Batch, Translator
from seqjax.tasks.translate.predictor import Predictor
from seqjax.tasks.translate.reading import Pairs
from seqjax.tasks.translate.translating import Translating, as_fed
from seqjax.text.codec import with_line_ends
from seqjax.training.batches import Batches, Bucket, bucketed
from seqjax.training.checkpoints import Snapshot
from seqjax.training.inference import Inference
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import count_parameters

__all__ = ["FILES", "Predictor", "make_model", "prepare", "preview", "read", "train"]

FILES = ("source", "target", "sides.json", SEEN, "translations.txt", "references.txt")
_VALIDATION_PAIRS, _SHOWN = 1100, 12
# Padding that takes as long to train on as another shape takes to compile.
_WORTH_A_SHAPE = 100_000


def make_model(problem: Problem) -> Translator:
    source, target = problem.codecs
    return Translator(problem.config, (len(source), len(target)))


def train(problem: Problem, folder: Path) -> Outcome:
    config, (source, target) = problem.config, problem.codecs
    source.save(folder / "source")
    target.save(folder / "target")
    write_json(folder / "sides.json", problem.parts["train"].sides)
    save_seen(folder, problem.seen, problem.config)
    model = make_model(problem)
    note(f"Model: {config.model} {config.hidden}; {count_parameters(model):,} parameters.")
    end = _fit(problem, model, folder)

    translating = Translating(Inference(model, end.best, config.precision), problem.codecs, config)
    parts = {name: problem.parts[name] for name in HELD_OUT}
    written = {name: translating(part.sources, config) for name, part in parts.items()}
    write_text(folder / "translations.txt", "\n".join(written["test"]) + "\n")
    write_text(folder / "references.txt", "\n".join(parts["test"].targets) + "\n")
    score = functools.partial(scores.score, lowercase=config.lowercase)
    found = {name: score(written[name], part.targets) for name, part in parts.items()}
    copied = {name: {"copy": score(part.sources, part.targets)} for name, part in parts.items()}
    signature = found["test"]["bleu_signature"]
    usual = scores.deciding(parts["valid"].targets)
    too_short = ["Most references are too short for BLEU."] if usual[0] == "chrf" else []
    metric = config.deciding(*usual)[0]
    by_sentence = functools.partial(scores.by_sentence, lowercase=config.lowercase, name=metric)
    return Outcome(
        scores=found,
        baselines=copied,
        ranked_by=[metric],
        scored_on=f"{digest(*parts.values())[:16]} {signature}",
        example_scores={
            (name, whose, metric): by_sentence(texts, part.targets)
            for name, part in parts.items()
            for whose, texts in {OWN: written[name], "copy": part.sources}.items()
        },
        examples_are="sentences",
        parameters=count_parameters(model),
        progress=end.progress,
        shown=_shown(translating, parts["test"], written["test"]),
        remarks=[f"BLEU: {signature}", *too_short],
    )


def preview(problem: Problem, count: int) -> Iterator[ResultTable]:
    (source, target), batch = problem.codecs, _batches(problem).data[0].examples
    for sides in zip(batch.sources[0, :count], batch.targets[0, :count], strict=True):
        columns = [
            [[repr(codec.vocabulary.tokens[id]), str(id), str(int(id > 0))] for id in ids]
            for codec, ids in zip(problem.codecs, sides, strict=True)
        ]
        rows = [a + b for a, b in itertools.zip_longest(*columns, fillvalue=[""] * 3)]
        title = f"{source.decode(sides[0]).strip()} → {target.decode(sides[1]).strip()}"
        yield ResultTable(["source", "id", "mask", "target", "id", "mask"], rows, title)


def _fit(problem: Problem, model: Translator, folder: Path) -> Snapshot:
    config, valid = problem.config, problem.parts["valid"]
    every = len(valid.sources) // _VALIDATION_PAIRS + 1

    def validate(weights: Any) -> dict[str, float]:
        translating = Translating(
            Inference(model, weights, config.precision), problem.codecs, config
        )
        written = translating(valid.sources[::every], SearchConfig(beam=1))
        found = scores.score(written, valid.targets[::every], config.lowercase)
        return {name: found[name] for name in config.deciding(*scores.deciding(valid.targets))}

    start_from_run(model, config.init_from)
    return train_model(model, Translator.loss, _batches(problem), config, folder, validate)


def _batches(problem: Problem) -> Batches:
    config = problem.config
    sources, targets = as_fed(problem.ids[0], config.source_order), with_line_ends(problem.ids[1])
    lengths = np.maximum(problem.ids[0].lengths, targets.lengths)

    def bucket(pairs: np.ndarray, real: np.ndarray) -> Bucket:
        return Bucket(Batch(sources.batches(pairs), targets.batches(pairs) * real[..., None]))

    groups = training_groups(lengths, config.batch_size, _WORTH_A_SHAPE / config.epochs)
    return bucketed(groups, bucket, config)


def _shown(translating: Translating, pairs: Pairs, written: list[str]) -> list:
    rows = np.unique(np.linspace(0, len(written) - 1, _SHOWN).astype(int))
    lines = [[pairs.sources[row], written[row], pairs.targets[row]] for row in rows]
    shortest = sorted((line[0] for line in lines), key=len)[len(lines) // 3 :][:4]
    maps = [grid for text in shortest if (grid := translating.attention(text, translating.config))]
    return [
        ResultTable(["source", "translation", "reference"], lines, "Test sentences, evenly spread"),
        Figure(
            "Attention",
            maps,
            "A row for each token written, and a column for each one read. A row sums to 1.",
        ),
    ]
