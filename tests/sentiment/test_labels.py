"""Rare classes, several labels a text, and ratings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model, metrics

import seqjax
from seqjax.tasks.sentiment import baselines, labels, scores
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.decision import Decision
from seqjax.tasks.sentiment.reading import read_parts
from seqjax.training import checkpoints

pytestmark = pytest.mark.usefixtures("without_plots")
TOPICS = np.array(["art", "food", "sport"])


@pytest.fixture(scope="module")
def marks():
    found = np.random.default_rng(0).random((300, 3)) < 0.4
    return found[found.any(1)]


@pytest.fixture(scope="module")
def texts(marks):
    return [" ".join([*TOPICS[row], f"n{number}"]) for number, row in enumerate(marks)]


@pytest.mark.parametrize("form", ["lists", "spelled lists", "commas", "columns", "fastText"])
def test_several_labels_in_any_form_are_learned_as_such(marks, texts, form):
    lists, flags = [TOPICS[row].tolist() for row in marks], {"model": "linear"}
    frame, data = pd.DataFrame({"text": texts, "labels": lists}), "a.csv"
    if form == "lists":
        data, flags = frame, {}
    elif form == "fastText":
        starts = ("".join(f"__label__{name} " for name in names) for names in lists)
        Path(data := "a.txt").write_text("\n".join(map(str.__add__, starts, texts, strict=True)))
    elif form == "columns":
        pd.DataFrame(marks * 1, columns=TOPICS).assign(text=texts).to_csv(data, index=False)
        flags["label"] = "art,food,sport"
    else:
        frame.assign(labels=lists if form != "commas" else list(map(", ".join, lists))).to_csv(data)
    run = seqjax.load(seqjax.train("sentiment", data=data, **flags).path)
    assert run.metrics["ranked_by"] == ["micro_f1"] and run.metrics["test"]["macro_f1"] == 1
    assert run.predict(["food sport", "art"]).label.tolist() == [["food", "sport"], ["art"]]
    again, first = (s["baselines"]["linear"]["loss"] for s in (run.evaluate(data), run.metrics))
    assert again == pytest.approx(first)


@pytest.mark.parametrize(
    ("written", "column", "expected"),
    [
        (["Arts, Crafts", "Home, Garden", "Toys"], "label", "multiclass"),
        (["Sports, Outdoors", "Sports, Indoors"], "label", "multiclass"),
        (["a|b", "a", "b|c", "c"], "label", "multilabel"),
        (["1,2", "1", "2,3", "3"], "label", "multilabel"),
        (["0", "1", "2"], "label", "multiclass"),
        (["1", "2,5", "5"], "Star_Rating", "ordinal"),
        (["1 star", "2 stars", "3 stars"], "label", "ordinal"),
        ([("a",), ("b",)], "label", "multiclass"),
    ],
)
def test_the_type_of_labels(written, column, expected):
    assert labels.type_of(written, column) == expected


@pytest.mark.parametrize(
    "cells",
    [
        [[1, 0, 1], [0, 1, 0]],
        ["[1. 0. 1.]", "[0. 1. 0.]"],
        ["[0, 2]", "[1]"],
        ["('0', '2')", "{1}"],
    ],
)
def test_other_spellings_of_a_list_of_labels(cells):
    found = read_parts(pd.DataFrame({"text": ["a b", "c d"], "labels": cells}), SentimentConfig())
    assert found["train"].labels == [("0", "2"), ("1",)]


def test_a_rating_is_known_by_its_value():
    assert labels.numbered(["1", "2 stars"], ["1.0", "2.0", "2.5"], "ordinal")[0].tolist() == [0, 1]


def test_scores_of_several_labels_are_scikit_learns():
    wanted, answers = np.random.default_rng(0).integers(2, size=(2, 50, 4))
    found = scores.score(answers - 0.5, answers, wanted)
    assert found["accuracy"] == metrics.accuracy_score(wanted, answers)
    for mean in ("micro", "macro"):
        assert found[f"{mean}_f1"] == pytest.approx(metrics.f1_score(wanted, answers, average=mean))
    x = sparse.csr_array(np.random.default_rng(1).normal(size=(50, 5)).astype("f"))
    theirs = linear_model.LogisticRegression(alpha=0.2).fit(x, wanted[:, 2])
    ours = baselines.logistic_regression([x], wanted, 4)
    np.testing.assert_allclose(ours[:-1, 2], theirs.coef_[0], atol=0.02)


@pytest.mark.parametrize("names", [[1, 2, 10], ["bad", "fair", "good"]])
def test_a_text_that_splits_opinion_gets_the_middle_rating(names):
    rng = np.random.default_rng(0)
    ratings = rng.choice(names, 900, p=[0.4, 0.25, 0.35])
    frame = pd.DataFrame({"text": [f"so so n{n}" for n in range(900)], "stars": ratings})
    order = {"order": names} if "bad" in names else {}
    run = seqjax.train("sentiment", data=frame, epochs=4, **order)
    assert run.predict(["so so"]).label[0] == names[1]
    expected = 0.75 if order else 0.4 * 1 + 0.35 * 8
    assert run.evaluate(frame)["mae"] == run.metrics["test"]["mae"] == pytest.approx(expected, 0.1)


def test_a_rare_class_is_found_unless_accuracy_alone_is_asked_for():
    rng, priors = np.random.default_rng(0), np.array([0.97, 0.03])
    wanted = (rng.random(4000) < priors[1]).astype(int)
    evidence = 1.5 * (rng.normal(size=4000) + 1.5 * wanted - 0.75)
    logits = np.log(priors) + np.outer(evidence, [0, 1])
    recalls = {
        metric: Decision.fit("multiclass", logits, wanted, priors, metric)
        .answers(logits)[wanted == 1]
        .mean()
        for metric in ("accuracy", "macro_f1")
    }
    assert recalls["macro_f1"] > 2 * recalls["accuracy"]


def test_a_class_that_is_missed_is_named_apart_from_its_counts(cli):
    labels = np.where(np.arange(1000) % 5, 1, 2)
    pd.DataFrame({"text": [f"same w{n}" for n in range(1000)], "label": labels}).to_csv("data.csv")
    printed = cli("sentiment", data="data.csv", text="text", metric="accuracy", epochs=3)[1]
    assert " of 20 labelled 2." in printed


def test_a_classifier_starts_from_a_language_model_with_its_tokenizer(reviews, language_model):
    run = seqjax.train(
        "sentiment", data=reviews, init_from=language_model, epochs=1, learning_rate=1e-9
    )
    assert (run.config.model, run.config.tokenizer, run.config.bidirectional) == (
        "lstm",
        "subwords",
        False,
    )
    own, theirs = (checkpoints.best_weights(each.path) for each in (run, language_model))
    assert own["table"] == pytest.approx(theirs["embedding.table"] * 8**0.5, abs=1e-5)
    for name in (name for name in theirs if name.startswith("network")):
        assert own[name.replace("network", "encoder.stack")] == pytest.approx(
            theirs[name], abs=1e-5
        )
