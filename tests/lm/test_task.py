import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.tasks.lm import data
from seqjax.tasks.lm.baseline import KneserNey
from seqjax.tasks.lm.config import LmConfig
from seqjax.tasks.lm.data import chunk_starts
from seqjax.tasks.lm.overlap import fingerprints, share_seen

SMALL = {"hidden": 32, "embedding": 8, "dropout": 0, "batch_size": 7, "max_length": 10}
SMALL |= {"learning_rate": 0.02, "epochs": 15}


@pytest.fixture(scope="module")
def echoes():
    """Each line ends with its first letter, which lies further back than the window model sees."""
    return [
        f"{letter}---={letter}" for letter in np.random.default_rng(0).choice(list("ก中x"), 900)
    ]


@pytest.fixture(scope="module")
def run(echoes, tmp_path_factory):
    return seqjax.train("lm", data=echoes, out=tmp_path_factory.mktemp("lm"), **SMALL)


def test_the_state_is_carried_past_the_end_of_a_chunk(run, echoes):
    a_choice = math.log(3) / 7
    assert run.metrics["test"]["loss"] == pytest.approx(a_choice, abs=0.04)
    assert pd.read_csv(run.path / "history.csv").train_loss.min() == pytest.approx(
        a_choice, abs=0.02
    )
    assert run.metrics["test"]["perplexity"] == pytest.approx(math.exp(run.metrics["test"]["loss"]))
    window = seqjax.train("lm", data=echoes, model="window", tied=True, **SMALL)
    assert window.metrics["test"]["loss"] == pytest.approx(2 * a_choice, abs=0.04)
    assert window.predict(prompt="x-", length=3, temperature=0) == "x---="


def test_held_out_text_is_the_end_and_each_token_counts_once(run, echoes):
    tokens = run.metrics["test"]["tokens"]
    assert tokens in (44 * 7, 45 * 7)
    assert run.evaluate(echoes[-tokens // 7 :], include_seen=True)["loss"] == pytest.approx(
        run.metrics["test"]["loss"]
    )
    with pytest.raises(seqjax.UserError, match="learned from this data"):
        run.evaluate(echoes[:400])
    seen = run.evaluate(echoes[:400], include_seen=True)
    assert seen["loss"] == pytest.approx(math.log(3) / 7, abs=0.04)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_share_of_a_text_that_was_trained_on(share):
    training, fresh = np.random.default_rng(0).integers(3, 60, (2, 20_000), np.int32)
    mixed = np.append(training[777:][: int(share * 9000)], fresh[: int((1 - share) * 9000)])
    assert share_seen(mixed, fingerprints(training)) == pytest.approx(share, abs=0.01)


def test_writing_follows_the_prompt_and_the_seed(run, cli):
    assert cli("predict", run.path, prompt="中--", length=3, temperature=0)[1] == "中---=中\n"
    texts = [run.predict(length=70, seed=seed, top_k=3) for seed in (0, 0, 1)]
    assert texts[0] == texts[1] != texts[2] and len(texts[0]) == 70
    Path("prompts.txt").write_text("ก-\nx\n")
    table = pd.read_csv(
        io.StringIO(cli("predict", run.path, data="prompts.txt", length=5, top_p=0.5)[1])
    )
    assert list(table.continuation) == ["'--=ก\n", "'---=x"]


def test_the_embedding_opens_as_vectors(run, cli):
    assert len(cli("vectors", "neighbors", run.path, "x")[1].splitlines()) == 4


@pytest.mark.parametrize("tokenizer", ["words", "subwords"])
def test_words_and_subwords_are_written_as_text(tokenizer):
    lines = [
        f"{name} went home, at last."
        for name in np.random.default_rng(0).choice(["Ann", "Bo"], 400)
    ]
    run = seqjax.train(
        "lm", data=lines, tokenizer=tokenizer, model="rnn", optimizer="adamw", **SMALL
    )
    assert run.predict(prompt="Bo went", temperature=0).startswith("Bo went home, at last.\n")


def test_rows_run_on_and_a_pass_covers_the_text():
    config = LmConfig(batch_size=3, max_length=5, steps_per_epoch=2)
    starts = np.vstack([chunk_starts(60, config, epoch) for epoch in (0, 1)])
    assert (np.diff(starts, axis=0) % 60 == 5).all()
    assert sorted((starts[..., None] + np.arange(5)).ravel() % 60) == list(range(60))


def test_kneser_ney_is_a_distribution_and_matches_a_hand_count():
    tokens = np.array([0, 1, 0, 1, 0, 2, 1])
    model = KneserNey(tokens, 4, 3)
    for context in ([0, 1], [2, 2], [3, 0]):
        assert sum(model.chances(np.array([*context, t]))[-1] for t in range(4)) == pytest.approx(1)
    # 1 follows two of the five kinds of bigram; 0 is followed twice by 1 and once by 2.
    alone = (2 - 0.8 + 0.8 * 3 / 4) / 5
    found = KneserNey(tokens, 4, 2).chances(np.array([0, 1]))[-1]
    assert found == pytest.approx((2 - 0.8 + 0.8 * 2 * alone) / 3)


def test_a_run_that_is_started_from_must_not_know_the_test_text(run, echoes):
    with pytest.raises(seqjax.UserError, match="has learned from the test text"):
        seqjax.train("lm", data=echoes[:800], init_from=run.path)


def test_mistakes(cli, echoes):
    Path("a.txt").write_text("\n".join(echoes))
    Path("short.txt").write_text("abcabc")
    assert "too little text" in cli("lm", data="short.txt")[2]
    assert "in the training text too" in cli("lm", data="a.txt", test_data="a.txt")[2]
    assert "no effect" in cli("lm", "--bidirectional", data="a.txt")[2]


def test_a_folders_parts_are_kept_apart_and_a_leak_between_them_is_refused(topics, tmp_path):
    texts = {"train": topics[:2000], "valid": topics[2000:2500], "test": topics[2500:]}
    for part, lines in texts.items():
        (tmp_path / f"ptb.{part}.txt").write_text("\n".join(lines) + "\n")
    for name in ("README", "LICENSE", "vocab.txt"):
        (tmp_path / name).write_text("No part of the text.")
    config = LmConfig(data=".")
    given = data.read(config, ".", "", "")
    assert {part: text.splitlines() for part, text in given.items()} == texts
    assert not any("flatters" in line for line in data.prepare(config, given).notes)
    with pytest.raises(seqjax.UserError, match="% of the test text is in the training text"):
        data.prepare(config, given | {"test": given["train"][:5000] + "a new line"})
