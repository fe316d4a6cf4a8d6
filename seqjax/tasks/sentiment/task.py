"""A classifier's run from start to end: baselines, training, scores."""

from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from seqjax.base.files import read_json, write_json
from seqjax.base.terminal import note
from seqjax.data.blocks import in_background
from seqjax.data.memory import release_memory
from seqjax.data.splits import SEEN, keys_seen, save_seen
from seqjax.report.example_scores import OWN
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.tables import ResultTable
from seqjax.tasks.sentiment import summary
from seqjax.tasks.sentiment.baselines import Baselines
from seqjax.tasks.sentiment.config import BASELINES
from seqjax.tasks.sentiment.corpus import Corpus
from seqjax.tasks.sentiment.data import Problem, prepare, read
from seqjax.tasks.sentiment.decision import Decision
from seqjax.tasks.sentiment.features import Bags
from seqjax.tasks.sentiment.labels import sizes_of
from seqjax.tasks.sentiment.predictor import Predictor, model_class
from seqjax.tasks.sentiment.scores import by_example, score
from seqjax.text.language_model import LanguageModel, Reader
from seqjax.training.checkpoints import Progress
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import Weights, count_parameters, load_weights, weights_of

__all__ = ["FILES", "Predictor", "make_model", "prepare", "preview", "read", "train"]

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
    save_seen(folder, keys_seen(corpus.keys, corpus.split), config)
    # The baselines need no device, so they are fitted while the network compiles.
    with in_background(_baselines, corpus, folder / "baselines") as fitting:
        if sum(map(len, corpus.texts.texts)) * corpus.classes > _LARGE:
            fitting.result()
            release_memory()
        network = _fit(problem, folder) if problem.features else None
        baselines, size = fitting.result()
    logits, weights, progress = network or (
        {p: baselines[p][config.model] for p in HELD_OUT},
        None,
        Progress(),
    )
    every = {part: {OWN: logits[part]} | baselines[part] for part in HELD_OUT}
    decisions = {name: _decision(problem, found) for name, found in every["valid"].items()}
    write_json(
        folder / "calibration.json",
        vars(decisions[OWN]) | {"baselines": {n: vars(decisions[n]) for n in BASELINES}},
    )
    results = {
        (part, name): _results(corpus, part, decisions[name], found)
        for part in HELD_OUT
        for name, found in every[part].items()
    }
    scores, metric = {key: score(*found) for key, found in results.items()}, config.deciding()[0]
    low, high = scores["test", OWN]["accuracy_interval"]
    shown = summary.tables(corpus, decisions[OWN], *results["test", OWN][:2])
    if weights and isinstance(problem.features, Bags):
        shown.insert(1, summary.strongest_features(corpus, problem.features, weights))
    return Outcome(
        scores={part: scores[part, OWN] for part in HELD_OUT},
        baselines={part: {name: scores[part, name] for name in BASELINES} for part in HELD_OUT},
        baselines_are_models=True,
        ranked_by=[metric],
        scored_on=corpus.digest(*HELD_OUT)[:16],
        example_scores={
            (*key, metric): by_example(metric, *found) for key, found in results.items()
        },
        examples_are="texts",
        parameters=count_parameters(make_model(problem))
        if weights
        else size * (config.model == "linear"),
        progress=progress,
        shown=shown,
        remarks=[
            f"The 95% interval of {config.model}'s test accuracy is {low:.3f} to {high:.3f}.",
            *summary.on_missed_classes(corpus, results["test", OWN][1]),
        ],
    )


def preview(problem: Problem, count: int) -> list[ResultTable]:
    if not problem.features:  # A baseline makes its own.
        return []
    rows = problem.corpus.split["train"][:count]
    return [
        summary.example(problem.corpus, problem.features, problem.inputs[[row]], row)
        for row in rows
    ]


def _decision(problem: Problem, valid_logits: np.ndarray) -> Decision:
    config, corpus = problem.config, problem.corpus
    if not np.ptp(valid_logits, axis=0).any():  # The majority's are the classes' shares already.
        return Decision(config.label_type)
    priors = sizes_of(corpus.labels_of("train"), corpus.classes) / len(corpus.split["train"])
    return Decision.fit(
        config.label_type, valid_logits, corpus.labels_of("valid"), priors, config.deciding()[0]
    )


def _results(corpus: Corpus, part: str, decision: Decision, logits: np.ndarray) -> tuple:
    """The arguments of `score`."""
    logits = logits / decision.temperature
    return logits, decision.answers(logits), corpus.labels_of(part), corpus.values


def _baselines(corpus: Corpus, folder: Path) -> tuple[dict[str, dict[str, np.ndarray]], int]:
    fitted, features = Baselines.fit(corpus)
    fitted.save(folder)
    corpus.views.clear()
    logits = {p: fitted.logits(features[corpus.split[p]], corpus.label_type) for p in HELD_OUT}
    return logits, fitted.weights.size


def _fit(problem: Problem, folder: Path) -> tuple[dict[str, np.ndarray], Weights, Progress]:
    """The held-out logits, the best weights, and where training ended."""
    config, corpus, features = problem.config, problem.corpus, problem.features
    split = corpus.split
    assert features
    features.save(folder / "features")
    inputs = {part: problem.inputs[rows] for part, rows in split.items()}
    model = make_model(problem)
    if config.init_from:
        _start_from(Path(config.init_from), model, corpus)
    note(f"Model: {config.model}; {count_parameters(model):,} parameters to train.")
    batches = model.batches(inputs["train"], corpus.labels_of("train"), config)
    release_memory()

    def validate(weights: Weights) -> dict[str, float]:
        logits = model.classifier(weights, features)(inputs["valid"])
        scores = score(*_results(corpus, "valid", _decision(problem, logits), logits))
        release_memory()
        return {name: scores[name] for name in config.deciding("loss")}

    end = train_model(model, type(model).loss, batches, config, folder, validate)
    classify = model.classifier(end.best, features)
    logits = {part: classify(inputs[part]) for part in HELD_OUT}
    return logits, end.best, end.progress


def _start_from(run: Path, model: Any, corpus: Corpus) -> None:
    if (run / "labels.json").exists():
        is_same = read_json(run / "labels.json")["classes"] == corpus.names[: corpus.classes]
        start_from_run(model, str(run), without=[] if is_same else ["head.kernel", "head.bias"])
        return
    source = LanguageModel.of(run)
    assert source
    start_from_run(reader := Reader(source, nnx.Rngs(0)), str(run))
    load_weights(model.encoder.stack, weights_of(reader.network))
    model.table.set_value(np.asarray(reader.embedding.scaled()))
