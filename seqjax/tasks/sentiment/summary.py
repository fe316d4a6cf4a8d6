"""The tables of a classifier's report."""

import numpy as np
from scipy import special

from seqjax.report.tables import ResultTable
from seqjax.tasks.sentiment.corpus import Corpus
from seqjax.tasks.sentiment.scores import confusion

_MOST_CLASSES, _MOST_MISTAKES, _MOST_CHARACTERS = 20, 15, 400


def tables(corpus: Corpus, logits: np.ndarray) -> list[ResultTable]:
    """`logits` are those of the test texts."""
    labels = corpus.labels[corpus.split["test"]]
    return [_confusion(corpus.names, logits, labels), _mistakes(corpus, logits, labels)]


def _confusion(names: list[str], logits: np.ndarray, labels: np.ndarray) -> ResultTable:
    matrix = confusion(logits, labels)
    shown = np.sort(np.argsort(-matrix.sum(1), kind="stable")[:_MOST_CLASSES])

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.3f}" if whole else ""

    rows = [
        [names[c], *(f"{n:,}" for n in matrix[c, shown])]
        + [share(matrix[c, c], matrix[c].sum()), share(matrix[c, c], matrix[:, c].sum())]
        for c in shown
    ]
    notes = ["A row for each true class, and a column for each answer."]
    notes += [f"Only the {len(shown)} largest classes are shown."] * (len(shown) < len(matrix))
    header = ["true class", *(names[c] for c in shown), "recall", "precision"]
    return ResultTable(header, rows, "Confusion on test data", notes)


def _mistakes(corpus: Corpus, logits: np.ndarray, labels: np.ndarray) -> ResultTable:
    answers, sureness = logits.argmax(1), special.softmax(logits.astype(float), axis=1).max(1)
    wrong, texts, rows = np.flatnonzero(answers != labels), corpus.texts_of("test"), []
    for row in wrong[np.argsort(-sureness[wrong], kind="stable")][:_MOST_MISTAKES]:
        text = texts[row][:_MOST_CHARACTERS] + "…" * (len(texts[row]) > _MOST_CHARACTERS)
        names = corpus.names[labels[row]], corpus.names[answers[row]]
        rows.append([*names, f"{sureness[row]:.3f}", text])
    return ResultTable(
        ["true", "answer", "probability", "text"], rows, "The most confident mistakes"
    )
