"""A classifier's run from start to end: baselines, training, scores."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.files import replacing, write_json
from seqjax.sentiment import summary
from seqjax.sentiment.baselines import Baselines
from seqjax.sentiment.corpus import Corpus
from seqjax.sentiment.data import Problem, prepare, read
from seqjax.sentiment.predictor import Predictor, model_class
from seqjax.sentiment.scores import score, temperature
from seqjax.terminal import note
from seqjax.training.applied import Skeleton
from seqjax.training.descent import start_descent
from seqjax.training.feeding import bucket_plan
from seqjax.training.loop import Job, fit
from seqjax.training.rows import Table

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = ("labels.json", "seen.npy", "features", "baselines", "calibration.json")
_HELD_OUT = ("valid", "test")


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
    config, corpus, split = problem.config, problem.corpus, problem.corpus.split
    assert problem.features
    problem.features.save(folder / "features")
    inputs = {part: problem.inputs[rows] for part, rows in split.items()}
    model = model_class(config)(config, len(problem.features), corpus.classes, problem.start)
    params, table = Skeleton.split(model)[1], model.table.get_value()
    frozen = config.freeze or config.embedding == 0
    parameters = sum(param.size for param in params) - frozen * table.size
    note(f"Model: {config.model}; {parameters:,} parameters to train.")

    data = model.buckets(inputs["train"], corpus.labels[split["train"]], config)
    place = next(place for place, param in enumerate(params) if param is table)
    rows = Table(place, "none" if frozen else "used" if config.sparse_updates else "all")
    descent, state, constants = start_descent(model, type(model).loss, data, config, rows)

    def validate(weights: Any) -> dict[str, float]:
        scores = score(model.logits(weights, inputs["valid"]), corpus.labels[split["valid"]])
        return {name: scores[name] for name in ("accuracy", "loss")}

    plan = bucket_plan(data, config)
    end = fit(Job.of(config, descent, state, constants, plan, validate), folder)
    logits = {part: model.logits(end.best, inputs[part]) for part in _HELD_OUT}
    return end.position.facts | {"parameters": parameters}, logits
