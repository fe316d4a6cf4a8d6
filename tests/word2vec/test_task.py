import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.base.errors import Interrupted, UserError
from seqjax.training import history

SMALL = {"dimension": 12, "subsample": 0, "epochs": 4}


def keeps_topics_apart(path, words=[f"{t}{n}" for t in "abcd" for n in range(10)]):  # noqa: B006
    space = seqjax.VectorSpace.load(path)
    return all(near[0] == word[0] for word in words for near, _ in space.neighbors(word, 5))


@pytest.mark.parametrize("settings", [{}, {"model": "cbow"}, {"objective": "softmax"}], ids=str)
def test_it_learns_from_short_lines_and_the_loss_falls(topics, settings):
    run = seqjax.train("word2vec", data=topics[200:], test_data=topics[:200], **SMALL, **settings)
    losses = pd.read_csv(run.path / "history.csv").train_loss
    assert keeps_topics_apart(run) and losses.iloc[-1] < losses[0]
    assert run.evaluate(topics[:200])["loss"] == pytest.approx(run.metrics["test"]["loss"])
    assert run.evaluate(["a1 b2 c3 d4 a5 b6"] * 9)["loss"] > run.metrics["test"]["loss"] + 1
    found, space = run.predict(["A1 b2 zebra", ""]).to_numpy(), seqjax.VectorSpace.load(run)
    np.testing.assert_allclose(
        found, [(space.vector("a1") + space.vector("b2")) / 2, [0] * 12], atol=1e-6
    )


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_a_word_that_floods_the_text_does_no_harm(topics, model):
    run = seqjax.train("word2vec", data=[*topics, *["ha " * 500] * 60], model=model, **SMALL)
    assert keeps_topics_apart(run) and abs(seqjax.VectorSpace.load(run).vectors.matrix).max() < 9


def test_a_resumed_run_gives_the_same_vectors(topics, monkeypatch):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("\n".join(topics[:1000]))
    pd.DataFrame({"id": 1, "text": topics[1000:]}).to_csv("texts/b.csv", index=False)
    seqjax.train("word2vec", data=topics, out="whole", **SMALL)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(history, "log_epoch", lambda *_: signal.raise_signal(signal.SIGINT))
        seqjax.train("word2vec", data="texts/a.txt,texts/b.csv", out="parted", **SMALL)
    seqjax.load("parted").resume("texts")
    assert Path("parted/vectors.txt").read_text() == Path("whole/vectors.txt").read_text()


def test_models_are_ranked_together_only_by_benchmarks(topics):
    rated = [f"a{n},{other}{n + 1},{int(other == 'a')}" for other in "ab" for n in range(8)]
    Path("pairs.csv").write_text("\n".join(["first,second,score", *rated]))
    study = {"data": topics, "vary": {"model": ["skipgram", "cbow"]}, "seeds": 1, "workers": 1}
    assert "Group 2 of 2" in str(seqjax.ablate("word2vec", **study, **SMALL))
    results = seqjax.ablate("word2vec", word_pairs="pairs.csv", **study, **SMALL)
    assert "Group" not in str(results) and (results.frame.test_word_pairs > 0.8).all()


def test_a_classifier_starts_from_a_run(reviews, capsys):
    vectors = seqjax.train("word2vec", data=reviews, **SMALL)
    run = seqjax.train("sentiment", data=reviews, model="mean", vectors=vectors, epochs=1)
    assert run.config.embedding == 12 and "cover 19 of 19" in capsys.readouterr().err


EIGHT_DEVICES = f"""
import seqjax, seqjax.tasks.word2vec.task
seqjax.use_all_cores()
seqjax.train("word2vec", data="a.txt", out="some", **{SMALL})
seqjax.tasks.word2vec.task._TOKENS_A_DEVICE = 1
seqjax.train("word2vec", data="a.txt", out="all", **{SMALL})
"""


def test_of_eight_devices_a_large_text_takes_four_and_a_small_one_two(topics):
    Path("a.txt").write_text("\n".join(topics))
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", EIGHT_DEVICES], env=env, capture_output=True)
    assert done.returncode == 0 and done.stderr.count(b"better on 2 of the devices") == 1
    assert b"better on 4 of the devices" in done.stderr
    assert keeps_topics_apart("all") and keeps_topics_apart("some")
    assert Path("all/vectors.txt").read_text() != Path("some/vectors.txt").read_text()


@pytest.mark.parametrize(
    ("text", "message"), [("", "0 tokens"), ("a b c", "--min_count"), ("a\nb\n" * 9, "two words")]
)
def test_too_little_text_is_explained(text, message):
    Path("a.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        seqjax.train("word2vec", data="a.txt")


def test_a_tiny_vocabulary_is_not_thinned_away():
    run = seqjax.train("word2vec", data=["good x", "bad x"] * 6, epochs=1)
    assert run.metrics["test"]["loss"] > 0 and "skipgram" in run.table().text()


def test_a_metric_needs_its_file():
    with pytest.raises(UserError, match="--analogies=FILE"):
        seqjax.train("word2vec", data=["a b"], metric="analogies")


def test_held_out_text_is_cut_from_the_end_and_not_learned(topics):
    run = seqjax.train("word2vec", data=[*topics, *["z1 z2 a1 a2"] * 300], held_out=0.1, **SMALL)
    assert "z1" not in seqjax.VectorSpace.load(run).vectors.words and not run.metrics["remarks"]
    with pytest.raises(UserError, match="two words of the vocabulary in the valid data"):
        seqjax.train("word2vec", data=topics, valid_data=["a1 zebra"])


def test_piped_text_is_read_once(topics, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(topics).encode())))
    assert "has 40 words" in cli("word2vec", "--dry_run", data="-")[2]
