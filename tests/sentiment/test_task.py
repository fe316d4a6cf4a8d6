import io
import json
import re
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import linear_model, metrics

import seqjax
from seqjax.tasks.sentiment import baselines, decision, scores, sequence_model
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.training import checkpoints

SMALL = {"embedding": 8, "hidden": 8, "epochs": 12, "learning_rate": 0.03, "word_dropout": 0}
MODELS = {
    "bow": {},
    "dense bow": {"hidden": 8, "dropout": 0.2, "weighting": "tfidf", "learning_rate": 0.02},
    "linear": {"model": "linear"},
    "mean": SMALL | {"model": "mean", "tokenizer": "subwords", "vocab_size": 60, "hidden": 0},
    "cnn": SMALL | {"model": "cnn", "sparse_updates": True},
    "last": SMALL | {"model": "lstm", "pooling": "last", "recurrent_dropout": 0.1},
    "max": SMALL | {"model": "gru", "embedding": 0, "bidirectional": False},
    "attention": SMALL | {"model": "rnn", "pooling": "attention", "word_dropout": 0.05},
}


@pytest.mark.parametrize("settings", MODELS.values(), ids=MODELS)
def test_a_model_learns_and_answers_alike_in_any_batch(reviews, settings):
    run = seqjax.train("sentiment", data=reviews, out="run", **settings)
    assert run.metrics["test"]["accuracy"] >= 0.9 and run.metrics["test"]["examples"] == 24
    assert run.metrics["baselines"]["majority"]["accuracy"] == 0.5
    shutil.move("run", "moved")
    run, texts = seqjax.load("moved"), ["the plot was AWFUL!", "", "a lovely film", "zebra"]
    together = run.predict([*texts, "great " * 50])
    assert list(together.columns) == ["label", "bad", "good"]
    assert list(together.label[[0, 2]]) == ["bad", "good"]
    for row, text in enumerate(texts):
        assert run.predict([text]).good[0] == pytest.approx(together.good[row], abs=2e-6)
    again = run.evaluate(reviews)
    assert again["examples"] == 24 and again["loss"] == pytest.approx(
        run.metrics["test"]["loss"], 1e-4
    )


@pytest.mark.parametrize("name", ["cnn", "last", "attention"])
def test_padding_changes_no_logit(name):
    config = SentimentConfig(**MODELS[name]).with_model_defaults()
    model, ids = sequence_model.SequenceModel(config, 9, 3), np.array([[2, 1, 5], [0, 0, 0]])
    model.eval()
    for param in (model.table, model.head.bias):
        param.set_value(jnp.array(param.get_value()))
    np.testing.assert_allclose(model(ids), model(np.pad(ids, ((0, 0), (0, 4)))), atol=1e-6)


def test_held_out_texts_change_nothing_that_is_fitted(reviews):
    parts = {"data": reviews[::2], "valid_data": reviews[1::4], "epochs": 2}
    other = reviews[3::4].assign(review=reviews.review[3::4] + " zebra zebra")
    first = seqjax.train("sentiment", **parts, test_data=reviews[3::4], out="a")
    second = seqjax.train("sentiment", **parts, test_data=other, out="b")
    assert first.predict(list(other.review)).equals(second.predict(list(other.review)))


def test_a_class_seen_only_in_test_counts_as_wrong(reviews):
    test = pd.concat([reviews[1::4], pd.DataFrame({"review": ["so so"], "stars": ["fair"]})])
    run = seqjax.train("sentiment", data=reviews[::2], test_data=test, model="linear")
    assert run.metrics["test"]["accuracy"] == 60 / 61
    assert "no class fair" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("freeze", [True, False])
def test_an_embedding_starts_from_vectors(reviews, freeze, capsys):
    Path("v.txt").write_text("Great 1 0\nawful -1 0\nlovely 1 1\ndull -1 1\nzebra 5 5\n")
    run = seqjax.train(
        "sentiment", data=reviews, model="mean", vectors="v.txt", freeze=freeze, epochs=2
    )
    assert "cover 4 of 19 words" in capsys.readouterr().err
    row = json.loads((run.path / "features/vocabulary.json").read_text()).index("great")
    table = checkpoints.best_weights(run.path)["table"]
    # To be trained, the vectors are scaled to a root mean square of 0.05.
    start = [1 if freeze else 0.05 / 0.75**0.5, 0]
    assert table[row] == pytest.approx(start, abs=0.05) and (table[row, 1] == 0) == freeze
    Path("v.txt").unlink()
    assert len(seqjax.load(run.path).predict(["great"])) == 1


def test_from_the_shell_text_stays_text(cli, reviews):
    odd = reviews.replace({"bad": "=1+1", "good": "<i>ดี</i>"})
    odd.assign(review=odd.review + " <script>x").to_csv("a.csv", index=False)
    assert cli("sentiment", data="a.csv", out="run", model="majority")[0] == 0
    page = Path("run/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;x" in page and "&lt;i&gt;ดี" in page
    Path("new.txt").write_text("great\n\nawful\n")
    table = pd.read_csv(io.StringIO(cli("predict", "run", data="new.txt")[1]))
    assert table.shape == (3, 3) and "'=1+1" in table.columns
    assert (
        "no effect on a run of sentiment" in cli("predict", "run", data="a.csv", decimal="comma")[2]
    )


def test_the_report_has_each_classs_strongest_features(reviews):
    page = (seqjax.train("sentiment", data=reviews, char_ngrams=0).path / "report.html").read_text()
    assert re.search("<td>good</td><td>(great · lovely|lovely · great) ·", page)


def test_an_ablation_ranks_the_higher_accuracy_first(reviews):
    vary = {"model": ["majority", "linear"]}
    results = seqjax.ablate("sentiment", data=reviews, vary=vary, seeds=2, workers=1)
    first, second = str(results).splitlines()[1:3]
    assert first.startswith("model=linear") and "+0.500" in second and "higher is" in str(results)


def test_scores_match_other_libraries():
    rng = np.random.default_rng(0)
    labels, logits = rng.integers(4, size=200), rng.normal(size=(200, 3))
    found = scores.score(logits, answers := logits.argmax(1), labels)
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(labels, answers, average="macro"))
    interval = stats.binomtest((answers == labels).sum(), 200).proportion_ci(method="wilson")
    assert found["accuracy_interval"] == pytest.approx(list(interval))


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert decision.temperature(4 * logits, labels) == pytest.approx(4, rel=0.1)


def test_the_linear_baseline_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, labels = sparse.csr_array(rng.normal(size=(90, 5)).astype("f")), rng.integers(3, size=90)
    theirs = linear_model.LogisticRegression(alpha=0.2).fit(x, labels)
    ours = baselines.logistic_regression([x[:40], x[40:]], labels, 3)
    np.testing.assert_allclose(ours[:-1].T, theirs.coef_, atol=0.02)


def test_max_length_counts_words_for_the_character_ngrams_too(reviews):
    settings = {"data": reviews, "ngrams": 0, "char_ngrams": 4, "max_length": 12}
    assert seqjax.train("sentiment", **settings).metrics["test"]["accuracy"] >= 0.9


@pytest.mark.parametrize("kind", [int, bool])
def test_predictions_line_up_with_a_users_frame_and_equal_its_labels(reviews, kind, capsys):
    frame = reviews.assign(stars=(reviews.stars == "good").astype(kind))[::-1]
    run = seqjax.train("sentiment", data=frame, model="linear")
    assert (run.predict(frame.review).label == frame.stars).mean() > 0.9
    run.predict([""])
    assert "only a guess for 1 empty text" in capsys.readouterr().err


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_words_that_training_lacks_are_understood(reviews, freeze):
    good, bad = ("great", "lovely", "Superb"), ("awful", "dull", "dire")
    filler = set(" ".join(reviews.review).split()) - {*good, *bad}
    lines = [
        *(f"{w} 9 0" for w in good),
        *(f"{w} -9 0" for w in bad),
        *(f"{w} 0 1" for w in filler),
    ]
    Path("v.txt").write_text("\n".join(lines))
    settings = {"model": "mean", "vectors": "v.txt", "freeze": freeze, "learning_rate": 0.02}
    run = seqjax.load(seqjax.train("sentiment", data=reviews, **settings).path)
    assert run.predict(["superb", "dire"]).label.tolist() == ["good", "bad"]


def test_many_classes_take_fewer_weights_than_a_column_each():
    rows = [(f"w{n % 80} x{n}", n % 80) for n in range(800)]
    run = seqjax.train("sentiment", data=rows, epochs=20)
    assert run.config.hidden == 64 and run.metrics["test"]["accuracy"] > 0.9
