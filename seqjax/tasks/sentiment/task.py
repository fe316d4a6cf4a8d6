"""A classifier's run from start to end: baselines, training, scores."""

from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.files import read_json, write_json
from seqjax.base.terminal import note
from seqjax.data.blocks import in_background
from seqjax.data.memory import release_memory
from seqjax.data.splits import SEEN, keys_seen, save_seen
from seqjax.report.example_scores import OWN
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.tasks.sentiment import summary
from seqjax.tasks.sentiment.baselines import Baselines
from seqjax.tasks.sentiment.corpus import Corpus
from seqjax.tasks.sentiment.data import Problem, prepare, read
from seqjax.tasks.sentiment.predictor import Predictor, model_class
from seqjax.tasks.sentiment.scores import by_example, score, temperature
from seqjax.training.checkpoints import Progress
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import Weights, count_parameters

__all__ = ["FILES", "Predictor", "make_model", "prepare", "read", "train"]

# Characters times classes. Past this, the baselines and the network take turns, to spare memory.
_LARGE = 40_000_000
FILES = ("labels.json", SEEN, "features", "baselines", "calibration.json")


def make_model(problem: Problem) -> Any:
    assert problem.features
    sizes = len(problem.features), problem.corpus.classes
    return model_class(problem.config)(problem.config, *sizes, problem.start)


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
    logits, parameters, progress = network or (
        {part: baselines[part][config.model] for part in HELD_OUT},
        size * (config.model == "linear"),
        Progress(),
    )
    labels = {part: corpus.labels[corpus.split[part]] for part in HELD_OUT}
    scale = 1 if config.model == "majority" else temperature(logits["valid"], labels["valid"])
    write_json(folder / "calibration.json", {"temperature": scale})
    scores = {part: score(logits[part] / scale, labels[part]) for part in HELD_OUT}
    others = {p: {n: score(x, labels[p]) for n, x in baselines[p].items()} for p in HELD_OUT}
    low, high = scores["test"]["accuracy_interval"]
    metric = config.deciding("accuracy")[0]
    return Outcome(
        scores=scores,
        baselines=others,
        baselines_are_models=True,
        ranked_by=[metric],
        scored_on=corpus.digest(*HELD_OUT)[:16],
        example_scores={
            (part, name, metric): by_example(found, labels[part], metric)
            for part in HELD_OUT
            for name, found in ({OWN: logits[part] / scale} | baselines[part]).items()
        },
        examples_are="texts",
        parameters=parameters,
        progress=progress,
        shown=summary.tables(corpus, logits["test"] / scale),
        remarks=[f"The 95% interval of {config.model}'s test accuracy is {low:.3f} to {high:.3f}."],
    )


def _baselines(corpus: Corpus, folder: Path) -> tuple[dict[str, dict[str, np.ndarray]], int]:
    fitted, features = Baselines.fit(corpus)
    fitted.save(folder)
    corpus.views.clear()
    return {p: fitted.logits(features[corpus.split[p]]) for p in HELD_OUT}, fitted.weights.size


def _fit(problem: Problem, folder: Path) -> tuple[dict[str, np.ndarray], int, Progress]:
    """The held-out logits, the number of parameters, and where training ended."""
    config, corpus, features = problem.config, problem.corpus, problem.features
    split = corpus.split
    assert features
    features.save(folder / "features")
    inputs = {part: problem.inputs[rows] for part, rows in split.items()}
    model = make_model(problem)
    if config.init_from:
        classes = read_json(Path(config.init_from, "labels.json"))["classes"]
        is_same = classes == corpus.names[: corpus.classes]
        by_class = ["head.kernel", "head.bias"] if model.head else ["table", "bias"]
        start_from_run(model, config.init_from, without=[] if is_same else by_class)
    note(f"Model: {config.model}; {count_parameters(model):,} parameters to train.")
    batches = model.batches(inputs["train"], corpus.labels[split["train"]], config)
    release_memory()

    def validate(weights: Weights) -> dict[str, float]:
        logits = model.classifier(weights, features)(inputs["valid"])
        scores = score(logits, corpus.labels[split["valid"]])
        release_memory()
        return {name: scores[name] for name in config.deciding("accuracy", "loss")}

    end = train_model(model, type(model).loss, batches, config, folder, validate)
    classify = model.classifier(end.best, features)
    logits = {part: classify(inputs[part]) for part in HELD_OUT}
    return logits, count_parameters(model), end.progress
