"""A classifier's run from start to end: baselines, training, scores."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.data import buckets
from seqjax.files import replacing, write_json
from seqjax.sentiment import summary
from seqjax.sentiment.baselines import Baselines
from seqjax.sentiment.corpus import Corpus
from seqjax.sentiment.data import Problem, prepare, read
from seqjax.sentiment.features import Inputs
from seqjax.sentiment.model import Classifier, logits_of, padded, table_width
from seqjax.sentiment.predictor import Predictor
from seqjax.sentiment.scores import score, temperature
from seqjax.terminal import note
from seqjax.training.descent import Skeleton, start_descent
from seqjax.training.feeding import Bucket, evened
from seqjax.training.loop import Job, fit
from seqjax.training.rows import Table

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = ("labels.json", "seen.npy", "features", "baselines", "calibration.json")
_HELD_OUT = ("valid", "test")
# Tokens of padding that cost as much as compiling another shape.
_WORTH_A_SHAPE = {"bow": 2e7, "mean": 2e6}


def train(problem: Problem, folder: Path) -> tuple[dict[str, Any], list]:
    config, corpus = problem.config, problem.corpus
    write_json(
        folder / "labels.json", {"classes": corpus.names[: corpus.classes]} | problem.columns
    )
    with replacing(folder / "seen.npy") as scratch:
        np.save(scratch, corpus.keys[np.append(corpus.split["train"], corpus.split["valid"])])
    # The baselines need no device, so they are fitted while the network compiles.
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(_baselines, corpus, folder / "baselines")
        facts, logits = _fit(problem, folder) if problem.features else ({}, None)
        baselines, size = fitting.result()
    facts = {"parameters": size * (config.model == "linear"), "epochs": 0, "best_epoch": 0} | facts
    logits = logits or {part: baselines[part][config.model] for part in _HELD_OUT}
    labels = {part: corpus.labels[corpus.split[part]] for part in _HELD_OUT}
    scale = 1 if config.model == "majority" else temperature(logits["valid"], labels["valid"])
    write_json(folder / "calibration.json", {"temperature": scale})
    scores = {part: score(logits[part] / scale, labels[part]) for part in _HELD_OUT}
    others = {p: {n: score(x, labels[p]) for n, x in baselines[p].items()} for p in _HELD_OUT}
    low, high = scores["test"]["accuracy_interval"]
    metrics = {
        **scores,
        "baselines": others["test"],
        "valid_baselines": others["valid"],
        "ranked_by": ["accuracy"],
        "scored_on": corpus.digest(*_HELD_OUT)[:16],
        "remarks": [
            f"The 95% interval of {config.model}'s test accuracy is {low:.3f} to {high:.3f}."
        ],
        **facts,
    }
    return metrics, summary.tables(corpus, logits["test"] / scale)


def _baselines(corpus: Corpus, folder: Path) -> tuple[dict[str, dict[str, np.ndarray]], int]:
    fitted, logits = Baselines.fit(corpus)
    fitted.save(folder)
    by_part = {p: {name: x[corpus.split[p]] for name, x in logits.items()} for p in _HELD_OUT}
    return by_part, fitted.weights.size


def _fit(problem: Problem, folder: Path) -> tuple[dict[str, int], dict[str, np.ndarray]]:
    config, corpus, inputs = problem.config, problem.corpus, problem.inputs
    assert problem.features and inputs and config.batch_size and config.epochs
    problem.features.save(folder / "features")
    table = _first_table(problem, len(problem.features))
    model = Classifier(config, table, corpus.classes)
    params = Skeleton.split(model)[1]
    frozen = config.freeze or config.embedding == 0
    parameters = sum(param.size for param in params) - frozen * table.size
    note(f"Model: {config.model}; {parameters:,} parameters to train.")

    train, valid = corpus.split["train"], corpus.split["valid"]
    worth = _WORTH_A_SHAPE.get(config.model, 3e5) / config.epochs
    groups = buckets.training_groups(inputs.ids.lengths[train], config.batch_size, worth)
    data = [_bucket(group, train, inputs, corpus.labels, len(table)) for group in groups]
    place = next(place for place, param in enumerate(params) if param is table)
    rows = Table(place, "none" if frozen else "used" if config.sparse_updates else "all")
    descent, state, constants = start_descent(model, Classifier.loss, data, config, rows)

    def validate(weights: Any) -> dict[str, float]:
        scores = score(logits_of(model, weights, inputs, valid), corpus.labels[valid])
        return {name: scores[name] for name in ("accuracy", "loss")}

    plan = functools.partial(buckets.shuffled_order, groups, config.steps_per_epoch, config.seed)
    end = fit(Job.of(config, descent, state, constants, plan, validate), folder)
    facts = {"epochs": len(end.position.history), "best_epoch": end.position.best_epoch}
    logits = {part: logits_of(model, end.best, inputs, corpus.split[part]) for part in _HELD_OUT}
    return facts | {"parameters": parameters}, logits


def _first_table(problem: Problem, rows: int) -> np.ndarray:
    config, start = problem.config, problem.start
    if config.embedding == 0:
        return np.eye(rows, dtype=np.float32)
    shape = rows, table_width(config, rows, problem.corpus.classes)
    if config.model == "bow" and not config.hidden:
        return np.zeros(shape, np.float32)
    drawn = np.random.default_rng(config.seed).uniform(-0.05, 0.05, shape).astype(np.float32)
    return np.where(start.covered[:, None], start.matrix, drawn) if start else drawn


def _bucket(
    group: buckets.Group, train: np.ndarray, inputs: Inputs, labels: np.ndarray, rows: int
) -> Bucket:
    examples = evened(group.examples)
    # Padding repeats an example of its own batch, without its label.
    texts = train[np.where(examples >= 0, examples, examples[:, :1])]
    flat: Any = padded(inputs, texts.ravel(), group.width)
    ids, values, _ = (a if a is None else a.reshape(*texts.shape, -1) for a in flat)
    used, ids = buckets.rows_in_use(ids, rows)
    return Bucket(type(flat)(ids, values, np.where(examples >= 0, labels[texts], -1)), used)
