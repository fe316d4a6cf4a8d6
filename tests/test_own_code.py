"""A user's task, network and optimizer, and starting from a stored run."""

import json
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest

import seqjax
from seqjax.base import user_code
from seqjax.training import checkpoints, history

pytestmark = pytest.mark.usefixtures("without_plots")

TASKS = Path(__file__).parents[1] / "experiments/tasks"
ADDING = f"{TASKS}/adding.py:task"
QUICK = {"hidden": 8, "epochs": 2, "steps_per_epoch": 30}
OWN = """
import jax.numpy as jnp, optax
from flax import nnx
from parts import GAIN

class Mean(nnx.Module):
    def __init__(self, features, hidden, rngs, scale=1.0):
        self.linear, self.scale = nnx.Linear(features, hidden, rngs=rngs), scale * GAIN
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, xs):
        return self.dropout(jnp.tanh(self.scale * self.linear(xs).cumsum(1) / 4))

class Peeking(Mean):
    def __call__(self, xs):
        return self.linear(xs)[:, ::-1]

class Normed(Mean):
    def __init__(self, features, hidden, rngs):
        super().__init__(features, hidden, rngs)
        self.norm = nnx.BatchNorm(hidden, rngs=rngs)

def forgetful(learning_rate):
    optax.sgd(learning_rate)

def make(learning_rate, trust=0.5):
    return optax.chain(optax.yogi(learning_rate), optax.scale(trust))
"""


@pytest.fixture(autouse=True)
def own(in_scratch_folder):
    Path("own.py").write_text(OWN)
    Path("parts.py").write_text("GAIN = 1")


@pytest.fixture
def jobs(weather, tiny, reviews, topics, numbers):
    text = {"data": reviews, "epochs": 1, "hidden": 4, "embedding": 4}
    return {
        "forecast": tiny | {"data": weather},
        "sentiment": text | {"model": "gru"},
        "word2vec": {"data": topics, "epochs": 1, "dimension": 4},
        "lm": text | {"data": topics, "max_length": 8, "steps_per_epoch": 20},
        "translate": text | {"data": numbers[:99], "beam": 1},
    }


@pytest.mark.parametrize(
    ("name", "settings", "at_least"),
    [
        ("parity", {"length": 4, "test_length": 4}, 0.9),
        ("recall", {"pairs": 1}, 0.9),
        ("classify", {}, 0.6),
    ],
)
def test_the_example_tasks_learn(name, settings, at_least):
    settings |= {"hidden": 16, "epochs": 4, "steps_per_epoch": 60, "learning_rate": 0.03}
    run = seqjax.train(f"{TASKS}/{name}.py:task", **settings)
    assert run.metrics["test"]["accuracy"] > at_least


@pytest.mark.parametrize("file", sorted(TASKS.glob("*.py")), ids=lambda file: file.stem)
def test_the_example_tasks_are_short_and_use_public_names(file):
    code = file.read_text()
    assert len(code.splitlines()) < 80 and "from seqjax" not in code
    assert set(re.findall(r"seqjax\.(\w+)", code)) <= set(seqjax.__all__)


def test_every_command_takes_a_task_network_and_optimizer(cli, monkeypatch):
    code = {"model": "own.py:Mean", "optimizer": "own.py:make"}
    flags = QUICK | code | {"length": 4, "scale": 2.0, "trust": 0.9}
    assert "--trust" in cli(ADDING, "--help", **code)[1]
    with monkeypatch.context() as patch:
        patch.setattr(history, "log_epoch", lambda *_: signal.raise_signal(signal.SIGTERM))
        notes = cli(ADDING, out="run", **flags)[2]
    assert "Name it again" in cli("resume", "run")[2]
    assert cli(*notes.partition("Carry on with: seqjax")[2].split())[0] == 0
    run, unbroken = seqjax.load("run"), seqjax.train(ADDING, **flags)
    assert run.metrics["test"] == unbroken.metrics["test"] and run.config.trust == 0.9
    assert "already finished" in cli(*shlex.split(run.command())[1:], out="run")[2]
    for mistake in ({"optimizer": "own.py:forgetful"}, {"model": "own.py:Normed"}):
        assert cli(ADDING, "--overwrite", out="run", **mistake)[0] == 2 and run.finished
    started = seqjax.train(ADDING, **flags, init_from="run", seed=1, learning_rate=1e-9)
    assert started.metrics["test"] == pytest.approx(run.metrics["test"])
    named = {"task": ADDING, "model": "own.py:Mean"}
    assert json.loads(cli("evaluate", "run", **named)[1]) == pytest.approx(run.metrics["test"])
    assert len(cli("predict", "run", **named)[1].splitlines()) == 1001
    assert "mse" in cli("report", "run", unbroken.path)[1]
    Path("parts.py").write_text("GAIN = 2")
    assert "has changed" in cli("predict", "run", **named)[2]


def test_editing_an_imported_module_makes_a_new_arm():
    def scores():
        flags = QUICK | {"length": 4, "model": "own.py:Mean", "seeds": 1, "workers": 1}
        found = seqjax.ablate(ADDING, vary={"scale": [1.0, 3.0]}, out="study", **flags)
        return sorted(arm.runs[0].metrics["test"]["mse"] for arm in found.arms if arm.runs)

    before = scores()
    assert scores() == before and len(set(before)) == 2
    Path("parts.py").write_text("GAIN = 2")
    assert not set(scores()) & set(before)


@pytest.mark.parametrize("task", ["forecast", "sentiment", "translate"])
def test_a_built_in_task_takes_a_network_and_an_optimizer(jobs, task):
    run = seqjax.train(task, **jobs[task] | {"model": "own.py:Mean", "optimizer": "own.py:make"})
    assert any("module.linear" in name for name in checkpoints.best_weights(run.path))
    given = jobs[task]["data"] if task == "forecast" else ["one two"]
    assert len(seqjax.load(run.path, model="own.py:Mean").predict(given))


def test_a_network_that_reads_ahead_is_no_language_model(jobs):
    with pytest.raises(seqjax.UserError, match="reads later steps"):
        seqjax.train("lm", **jobs["lm"], model="own.py:Peeking")


@pytest.mark.parametrize("task", ["word2vec", "lm"])
def test_evaluate_reads_the_column_that_the_run_was_trained_on(jobs, task, topics):
    table = pd.DataFrame({"title": topics, "body": "a longer text of other words"})
    run = seqjax.train(task, **jobs[task] | {"data": table, "text": "title"})
    table = table[::-9]
    assert run.evaluate(table) == run.evaluate(table, text="title")


def test_init_from_brings_its_architecture_also_from_format_1():
    stored = Path(__file__).parent / "stored"
    shutil.copytree(stored / "forecast_1", "old")
    old = seqjax.load("old")
    flags = {"data": stored / "sales.csv", "target": old.config.target, "init_from": "old"}
    flags |= {"series": old.config.series, "split": old.config.split, "combine": False}
    new = seqjax.train("forecast", **flags, learning_rate=1e-9, epochs=1)
    assert new.metrics["valid"]["mae"] == pytest.approx(old.metrics["valid"]["mae"], rel=1e-3)
    with pytest.raises(seqjax.UserError, match="--hidden is .* in the run of --init_from"):
        seqjax.train("forecast", **flags, hidden=old.config.hidden + 1)


def test_word2vec_learns_with_another_optimizer(topics):
    settings = {"dimension": 8, "optimizer": "adam", "learning_rate": 0.03, "batch_size": 256}
    run = seqjax.train("word2vec", data=topics, epochs=3, **settings)
    nearest = seqjax.VectorSpace.load(run.path).neighbors("a1", 9)
    assert {word[0] for word, _ in nearest} == {"a"}


def test_the_standard_library_is_not_the_users_code_when_python_is_behind_a_link(monkeypatch):
    Path("python").symlink_to(sys.base_prefix)
    monkeypatch.setattr(sys, "base_prefix", str(Path("python").absolute()))
    Path("mine.py").write_text("import inspect")
    assert list(user_code.files_of("mine.py:cell")) == ["mine.py"]
