"""The tables of a classifier's report, and of --dry_run."""

from typing import Any

import numpy as np

from seqjax.base.errors import listing
from seqjax.report.tables import ResultTable, shortened
from seqjax.tasks.sentiment.corpus import Corpus
from seqjax.tasks.sentiment.decision import Decision
from seqjax.tasks.sentiment.features import Bags, Sequences
from seqjax.tasks.sentiment.labels import sizes_of
from seqjax.tasks.sentiment.scores import are_right, tallies
from seqjax.training.weights import Weights

_MOST_CLASSES, _MOST_SHOWN = 20, 15


def tables(corpus: Corpus, decision: Decision, logits: np.ndarray, answers: np.ndarray) -> list:
    """Of the test texts."""
    labels = corpus.labels_of("test")
    confusion = [_confusion(corpus.names, answers, labels)] if labels.ndim == 1 else []
    mistakes = _mistakes(corpus, decision.probabilities(logits), answers, labels)
    return [_by_class(corpus.names, answers, labels), *confusion, mistakes]


def on_missed_classes(corpus: Corpus, answers: np.ndarray) -> list[str]:
    right, _, wanted = tallies(answers, corpus.labels_of("test"))
    missed = np.flatnonzero((wanted >= 10) & (10 * right < wanted))
    found = listing((f"{right[c]} of {wanted[c]} labelled {corpus.names[c]}" for c in missed), 5)
    return [f"On test data it finds only {found}."] if found and corpus.values is None else []


def strongest_features(corpus: Corpus, bags: Bags, weights: Weights) -> ResultTable:
    """By the logits of a text that has nothing else."""
    shown = _largest(sizes_of(corpus.labels_of("train"), corpus.classes))
    values = bags.weights
    effects = weights["table"] * (values / values.max())[:, None]
    if "head.kernel" in weights:
        effects = np.maximum(effects + weights["bias"], 0) @ weights["head.kernel"][:, shown]
    else:
        effects = effects[:, shown]
    effects = effects - (0 if corpus.label_type == "multilabel" else effects.mean(1, keepdims=True))
    best = np.argsort(-effects.T, kind="stable")[:, :_MOST_SHOWN]
    rows = [
        [corpus.names[c], " · ".join(bags.names(top))] for c, top in zip(shown, best, strict=True)
    ]
    notes = ["N-grams of characters are in quotes."] if "characters" in bags.views else []
    return ResultTable(["class", "features"], rows, "The strongest features", notes)


def example(corpus: Corpus, features: Bags | Sequences, inputs: Any, row: int) -> ResultTable:
    title = (
        f"{_spelled(corpus.names, corpus.labels[row])}: {shortened(corpus.texts.texts[row], 200)}"
    )
    if isinstance(features, Sequences):
        cells = [[features.vocabulary.tokens[id], str(id), "1"] for id in inputs.values]
        notes = ["Padding follows, with id 0 and mask 0, up to the batch's width."]
        return ResultTable(["token", "id", "mask"], cells, title, notes)
    matrix = inputs.matrix()
    entries = zip(features.names(matrix.indices), matrix.indices, matrix.data, strict=True)
    cells = [
        [name, str(id), f"{value:.3f}"] for name, id, value in sorted(entries, key=lambda e: -e[2])
    ]
    return ResultTable(["n-gram", "id", "value"], cells, title)


def _largest(sizes: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])


def _spelled(names: list[str], label: Any) -> str:
    return ", ".join(names[c] for c in np.flatnonzero(label)) if np.ndim(label) else names[label]


def _by_class(names: list[str], answers: np.ndarray, labels: np.ndarray) -> ResultTable:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.3f}" if whole else ""

    rows = [
        [
            name,
            f"{wanted:,}",
            share(right, given),
            share(right, wanted),
            share(2 * right, given + wanted),
        ]
        for name, (right, given, wanted) in zip(names, tallies(answers, labels).T, strict=False)
    ]
    return ResultTable(
        ["class", "texts", "precision", "recall", "F1"], rows, "Each class on test data"
    )


def _confusion(names: list[str], answers: np.ndarray, labels: np.ndarray) -> ResultTable:
    shown = _largest(sizes_of(labels, len(names)))
    rows = [
        [names[c], *(f"{n:,}" for n in sizes_of(answers[labels == c], len(names))[shown])]
        for c in shown
    ]
    notes = ["A row for each true class, and a column for each answer."]
    notes += (
        [f"Only the {len(shown)} largest classes are shown."] if len(shown) < len(names) else []
    )
    return ResultTable(
        ["true class", *(names[c] for c in shown)], rows, "Confusion on test data", notes
    )


def _mistakes(
    corpus: Corpus, chances: np.ndarray, answers: np.ndarray, labels: np.ndarray
) -> ResultTable:
    if labels.ndim == 1:
        sureness = chances[np.arange(len(answers)), answers]
    else:
        sureness = abs(chances - labels[:, : chances.shape[1]]).max(1)
    wrong, texts = np.flatnonzero(~are_right(answers, labels)), corpus.texts_of("test")
    rows = [
        [
            *(_spelled(corpus.names, x[row]) for x in (labels, answers)),
            f"{sureness[row]:.3f}",
            shortened(texts[row], 400),
        ]
        for row in wrong[np.argsort(-sureness[wrong], kind="stable")][:_MOST_SHOWN]
    ]
    return ResultTable(
        ["true", "answer", "probability", "text"], rows, "The most confident mistakes"
    )
