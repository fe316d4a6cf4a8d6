"""What can go wrong around a run, for every task."""

import errno
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.runs import folder
from seqjax.tasks.table import TASKS
from seqjax.training import checkpoints, history

pytestmark = pytest.mark.usefixtures("without_plots")
MARKUP = "<script>$x^{0}$[bold]=1"


@pytest.fixture
def job(task, weather, tiny, reviews, numbers):
    """A task's table, with markup in its names and cells, and flags that train in a moment."""
    texts = pd.DataFrame({MARKUP: reviews.review + f" {MARKUP}"})
    table, flags = {
        "forecast": (weather.rename(columns={"temp": MARKUP}), tiny | {"target": MARKUP}),
        "sentiment": (texts.assign(label="=" + reviews.stars + MARKUP), {}),
        "word2vec": (texts, {"text": MARKUP, "dimension": 8, "tokenizer": "spaces"}),
        "lm": (
            texts,
            {"text": MARKUP, "hidden": 8, "max_length": 8, "steps_per_epoch": 4, "model": "rnn"},
        ),
        "translate": (
            pd.DataFrame(numbers[:99], columns=[MARKUP, "b"]) + f" {MARKUP}",
            {"hidden": 4, "embedding": 4, "model": "rnn", "beam": 1, "tokenizer": "spaces"},
        ),
        "tag": (
            pd.DataFrame(
                {
                    "tokens": f"{MARKUP} " + reviews.review.str[:20].str.replace(" ", "_"),
                    "tags": f"B-{MARKUP} O",
                }
            ),
            {"hidden": 4, "embedding": 4, "filters": 0, "model": "rnn", "bidirectional": False},
        ),
    }[task]
    table.to_csv("data.csv", index=False)
    return flags | {"data": "data.csv", "epochs": 4}


def scores(run):
    return json.loads(Path(run, "metrics.json").read_text())["test"]


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("task", TASKS)
def test_a_run_survives_and_ends_as_an_unbroken_one(task, job, cli, monkeypatch):
    assert cli(task, out="unbroken", **job)[0] == 0
    assert "<script" not in Path("unbroken/report.html").read_text()

    with monkeypatch.context() as patch:
        patch.setattr(history, "log_epoch", lambda *_: signal.raise_signal(signal.SIGINT))
        assert cli(task, out="run", **job)[0] == cli("resume", "run")[0] == 130
        patch.setattr(checkpoints, "_write", full_disk)
        status, _, notes = cli("resume", "run")
        assert status == 1 and "the disk is full" in notes

    with folder.locked(Path("run")):
        assert "Another process" in cli("resume", "run")[2]
    shutil.move("data.csv", "kept.csv")
    assert "Say where it is now, with --data" in cli("resume", "run")[2]
    pd.read_csv("kept.csv")[9:].to_csv("data.csv", index=False)
    assert "other data" in cli("resume", "run")[2]
    for file in max(Path("run/checkpoints").iterdir()).rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    status, _, notes = cli("resume", "run", data="kept.csv")
    assert status == 0 and "is damaged" in notes
    assert scores("run") == scores("unbroken")


@pytest.mark.parametrize("task", TASKS)
def test_any_task_starts_from_a_runs_weights(task, job):
    first = seqjax.train(task, **job)
    second = seqjax.train(task, **job, init_from=first.path, seed=1, learning_rate=1e-9)
    found, expected = (checkpoints.best_weights(run.path) for run in (second, first))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


def test_a_forecast_is_not_tested_on_rows_that_its_start_has_learned(weather, tiny):
    def trained(rows, split, **more):
        return seqjax.train("forecast", data=weather[:rows], **tiny | {"split": split}, **more)

    first = trained(300, "0.6,0.2,0.2")
    start = {"init_from": first.path, "learning_rate": 1e-9}
    second = trained(300, "0.5,0.1,0.4", **start)
    assert second.metrics["baselines"]["last_value"]["mae"] == pytest.approx(
        first.metrics["baselines"]["last_value"]["mae"]
    )
    with pytest.raises(seqjax.UserError, match="has learned from the test rows"):
        trained(220, "0.6,0.2,0.2", **start)


def test_a_file_that_cannot_be_decoded_is_named_with_its_folder(cli):
    for label, encoding in (("good", "utf-8"), ("bad", "cp874")):
        Path("texts", label).mkdir(parents=True)
        Path("texts", label, "1.txt").write_text("อร่อยมาก", encoding)
    assert "bad/1.txt is not utf-8" in cli("sentiment", data="texts")[2]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
def test_hopeless_files_get_a_short_error_and_leave_no_run(task, name, cli):
    thai = "text,label\nอร่อยมาก,ดี\n".encode("cp874")
    for content in (b"", b"\n\n", bytes(range(256)), thai, b"y,label\n1,a\n"):
        Path(name).write_bytes(content)
        status, _, notes = cli(task, data=name, out="run")
        assert status == 2 and len(notes.splitlines()) == 1 and not Path("run").exists()


@pytest.mark.parametrize("task", ["sentiment", "lm", "translate", "tag"])
def test_a_run_in_another_script_is_no_start(task, job, cli):
    first = seqjax.train(task, **job)
    thai = str.maketrans({chr(n): chr(0xE01 + n % 46) for n in range(35, 127) if n != 44})
    table = pd.read_csv("data.csv")
    table.iloc[:, 0] = table.iloc[:, 0].str.translate(thai)
    table.to_csv("data.csv", index=False)
    assert "of the training tokens. Train without" in cli(task, init_from=first.path, **job)[2]


def test_no_result_replaces_what_a_run_was_made_from_or_of(reviews, cli):
    for name in ("train.csv", "new.csv", "net.json"):
        reviews.to_csv(name, index=False)
    assert cli("sentiment", data="train.csv", epochs=1, out="run")[0] == 0
    assert cli("word2vec", data="train.csv", epochs=1, dimension=8, out="words")[0] == 0
    for line in (
        "predict run --data=new.csv --out=train.csv",
        "evaluate run --data=new.csv --out=run/labels.json",
        "export run --out=net",
        "export run --out=run/labels",
        "vectors convert words --out=train.csv",
        "vectors convert words --out=words/vectors.txt",
    ):
        assert "would replace" in cli(*line.split())[2], line
    assert [cli("predict", "run", data="new.csv", out="run/found.csv")[0] for _ in "ab"] == [0, 0]
    with pytest.raises(seqjax.UserError, match="for its own labels, bad, good"):
        seqjax.train(
            "sentiment", data=reviews.assign(stars="very " + reviews.stars), init_from="run"
        )
    assert (
        "--model is bow in the run"
        in cli("sentiment", data="new.csv", init_from="run", model="gru")[2]
    )
