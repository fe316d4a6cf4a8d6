"""A translator's run from start to end: training, translations, scores."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.data import buckets
from seqjax.files import replacing, write_json, write_text
from seqjax.report.plots import Figure
from seqjax.report.tables import Table
from seqjax.terminal import note
from seqjax.text.codec import with_line_ends
from seqjax.training.applied import Applied, count_parameters
from seqjax.training.checkpoints import Snapshot
from seqjax.training.descent import start_descent
from seqjax.training.feeding import Bucket, evened
from seqjax.training.loop import Job, fit
from seqjax.translate import scores
from seqjax.translate.config import SearchConfig
from seqjax.translate.data import Problem, digest, prepare, read
from seqjax.translate.model import Batch, Translator
from seqjax.translate.predictor import Predictor
from seqjax.translate.reading import Pairs
from seqjax.translate.translating import Translating, as_fed

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = ("source", "target", "sides.json", "seen.npy", "translations.txt", "references.txt")
_VALIDATION_PAIRS, _SHOWN = 1100, 12
# Padding that takes as long to train on as another shape takes to compile.
_WORTH_A_SHAPE = 100_000


def train(problem: Problem, folder: Path) -> tuple[dict[str, Any], list]:
    config, (source, target) = problem.config, problem.codecs
    source.save(folder / "source")
    target.save(folder / "target")
    write_json(folder / "sides.json", problem.parts["train"].sides)
    with replacing(folder / "seen.npy") as scratch:
        np.save(scratch, problem.seen)
    model = Translator(config, (len(source), len(target)))
    note(f"Model: {config.model} {config.hidden}; {count_parameters(model):,} parameters.")
    end = _fit(problem, model, folder)

    translating = Translating(Applied.of(model, end.best), problem.codecs, config)
    parts = {name: problem.parts[name] for name in ("valid", "test")}
    written = {name: translating(part.sources, config) for name, part in parts.items()}
    for name, lines in {
        "translations": written["test"],
        "references": parts["test"].targets,
    }.items():
        write_text(folder / f"{name}.txt", "".join(f"{line}\n" for line in lines))
    found = {n: scores.score(written[n], p.targets, config.lowercase) for n, p in parts.items()}
    copied = {
        n: {"copy": scores.score(p.sources, p.targets, config.lowercase)} for n, p in parts.items()
    }
    signature = found["test"]["bleu_signature"]
    metrics = {
        **found,
        "baselines": copied["test"],
        "valid_baselines": copied["valid"],
        "baselines_are_models": False,
        "ranked_by": ["bleu"],
        "scored_on": f"{digest(*parts.values())[:16]} {signature}",
        "remarks": [f"BLEU: {signature}"],
        "parameters": count_parameters(model),
        **end.position.facts,
    }
    return metrics, _shown(translating, parts["test"], written["test"])


def _fit(problem: Problem, model: Translator, folder: Path) -> Snapshot:
    config, valid = problem.config, problem.parts["valid"]
    data, every = _buckets(problem), len(valid.sources) // _VALIDATION_PAIRS + 1

    def validate(weights: Any) -> dict[str, float]:
        translating = Translating(Applied.of(model, weights), problem.codecs, config)
        written = translating(valid.sources[::every], SearchConfig(beam=1))
        found = scores.score(written, valid.targets[::every], config.lowercase)
        return {name: found[name] for name in ("bleu", "chrf")}

    sizes = [len(bucket.examples.sources) for bucket in data]
    plan = functools.partial(
        buckets.shuffled_order, sizes, config.steps_per_epoch or 1, config.seed
    )
    return fit(
        Job.of(config, *start_descent(model, Translator.loss, data, config), plan, validate), folder
    )


def _buckets(problem: Problem) -> list[Bucket]:
    config, made = problem.config, []
    sides = as_fed(problem.ids[0], config.source_order), with_line_ends(problem.ids[1])
    lengths = np.maximum(problem.ids[0].lengths, sides[1].lengths)
    for group in buckets.training_groups(
        lengths, config.batch_size or 1, _WORTH_A_SHAPE / (config.epochs or 1)
    ):
        examples = evened(group.examples)
        pairs = np.where(examples >= 0, examples, examples[:, :1]).ravel()
        padded = (
            side[pairs].padded(side.lengths[pairs].max()).reshape(*examples.shape, -1)
            for side in sides
        )
        sources, targets = padded
        made.append(Bucket(Batch(sources, targets * (examples >= 0)[..., None])))
    return made


def _shown(translating: Translating, pairs: Pairs, written: list[str]) -> list:
    rows = np.unique(np.linspace(0, len(written) - 1, _SHOWN).astype(int))
    lines = [[pairs.sources[row], written[row], pairs.targets[row]] for row in rows]
    shortest = sorted((line[0] for line in lines), key=len)[len(lines) // 3 :][:4]
    maps = [grid for text in shortest if (grid := translating.attention(text, translating.config))]
    return [
        Table(["source", "translation", "reference"], lines, "Test sentences, evenly spread"),
        Figure("Attention", maps, "A row for each token written, and a column for each one read."),
    ]
