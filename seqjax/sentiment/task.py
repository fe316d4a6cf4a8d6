"""A classifier's run from start to end: baselines, training, scores."""

from pathlib import Path
from typing import Any

import numpy as np

from seqjax.data.blocks import in_background
from seqjax.data.memory import release_memory
from seqjax.data.splits import SEEN, keys_seen, save_seen
from seqjax.files import write_json
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.sentiment import summary
from seqjax.sentiment.baselines import Baselines
from seqjax.sentiment.corpus import Corpus
from seqjax.sentiment.data import Problem, prepare, read
from seqjax.sentiment.predictor import Predictor, model_class
from seqjax.sentiment.scores import score, temperature
from seqjax.terminal import note
from seqjax.text.vocabulary import UNKNOWN
from seqjax.training.applied import Skeleton
from seqjax.training.checkpoints import Position
from seqjax.training.descent import start_descent
from seqjax.training.feeding import bucket_plan
from seqjax.training.loop import Job, fit
from seqjax.training.rows import Table

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

# Characters times classes. Past this, the baselines and the network take turns, to spare memory.
_LARGE = 40_000_000
FILES = ("labels.json", SEEN, "features", "baselines", "calibration.json")


def train(problem: Problem, folder: Path) -> Outcome:
    config, corpus = problem.config, problem.corpus
    write_json(
        folder / "labels.json", {"classes": corpus.names[: corpus.classes]} | problem.columns
    )
    save_seen(folder, keys_seen(corpus.keys, corpus.split))
    # The baselines need no device, so they are fitted while the network compiles.
    with in_background(_baselines, corpus, folder / "baselines") as fitting:
        if sum(map(len, corpus.texts.texts)) * corpus.classes > _LARGE:
            fitting.result()
            release_memory()
        network = _fit(problem, folder) if problem.features else None
        baselines, size = fitting.result()
    logits, parameters, position = network or (
        {part: baselines[part][config.model] for part in HELD_OUT},
        size * (config.model == "linear"),
        Position(),
    )
    labels = {part: corpus.labels[corpus.split[part]] for part in HELD_OUT}
    scale = 1 if config.model == "majority" else temperature(logits["valid"], labels["valid"])
    write_json(folder / "calibration.json", {"temperature": scale})
    scores = {part: score(logits[part] / scale, labels[part]) for part in HELD_OUT}
    others = {p: {n: score(x, labels[p]) for n, x in baselines[p].items()} for p in HELD_OUT}
    low, high = scores["test"]["accuracy_interval"]
    return Outcome(
        scores=scores,
        baselines=others,
        baselines_are_models=True,
        ranked_by=["accuracy"],
        scored_on=corpus.digest(*HELD_OUT)[:16],
        parameters=parameters,
        position=position,
        shown=summary.tables(corpus, logits["test"] / scale),
        remarks=[f"The 95% interval of {config.model}'s test accuracy is {low:.3f} to {high:.3f}."],
    )


def _baselines(corpus: Corpus, folder: Path) -> tuple[dict[str, dict[str, np.ndarray]], int]:
    fitted, features = Baselines.fit(corpus)
    fitted.save(folder)
    corpus.views.clear()
    return {p: fitted.logits(features[corpus.split[p]]) for p in HELD_OUT}, fitted.weights.size


def _fit(problem: Problem, folder: Path) -> tuple[dict[str, np.ndarray], int, Position]:
    """The held-out logits, the number of parameters, and where training ended."""
    config, corpus, split = problem.config, problem.corpus, problem.corpus.split
    assert problem.features
    problem.features.save(folder / "features")
    inputs = {part: problem.inputs[rows] for part, rows in split.items()}
    model = model_class(config)(config, len(problem.features), corpus.classes, problem.start)
    params, table = Skeleton.split(model)[1], model.table.get_value()
    frozen = config.freeze or config.embedding == 0
    parameters = sum(param.size for param in params) - frozen * table.size
    note(f"Model: {config.model}; {parameters:,} parameters to train.")

    vectors, train = problem.features.pretrained, inputs["train"]
    if vectors is not None:  # Words past --vocab_size have no row to train.
        train = train.with_values(np.where(train.values < len(table), train.values, UNKNOWN))
    data = model.buckets(train, corpus.labels[split["train"]], config)
    release_memory()
    place = next(place for place, param in enumerate(params) if param is table)
    rows = Table(place, "none" if frozen else "used" if config.sparse_updates else "all")
    descent, state, constants = start_descent(model, type(model).loss, data, config, rows)

    def validate(weights: Any) -> dict[str, float]:
        scores = score(
            model.logits(weights, inputs["valid"], vectors), corpus.labels[split["valid"]]
        )
        return {name: scores[name] for name in ("accuracy", "loss")}

    plan = bucket_plan(data, config)
    end = fit(Job.of(config, descent, state, constants, plan, validate), folder)
    logits = {part: model.logits(end.best, inputs[part], vectors) for part in HELD_OUT}
    return logits, parameters, end.position
