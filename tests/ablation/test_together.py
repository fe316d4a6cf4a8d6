import os
import signal
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import seqjax
from seqjax.ablation import grouping
from seqjax.base.errors import Interrupted
from seqjax.tasks.lm.config import LmConfig
from seqjax.training import checkpoints, together

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def programs(monkeypatch):
    """Gains the step of each chunk that is run for a group."""
    calls, real = [], together._mapped
    monkeypatch.setattr(together, "_mapped", lambda step: calls.append(step) or real(step))
    return calls


def assert_same(run, alone):
    assert run.metrics["epochs"] == alone.metrics["epochs"]
    found, expected = (checkpoints.best_weights(each.path) for each in (run, alone))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-3)


def test_each_run_ends_as_it_would_alone_beside_one_that_diverges(weather, tiny, programs):
    settings = tiny | {"data": weather, "optimizer": "sgd", "clip_norm": 0, "dropout": 0.1}
    settings |= {"model": "rnn", "epochs": 6, "patience": 1, "loss": "mse"}
    vary = {"learning_rate": [0.05, 1e-20, 1e30]}
    results = seqjax.ablate(
        "forecast", vary=vary, seeds=2, together=6, workers=1, out="study", **settings
    )
    assert len(programs) == 6 and len(list(Path("study").glob("*/*/diverged*"))) == 2
    runs = {(r.config.learning_rate, r.config.seed): r for a in results.arms for r in a.runs}
    assert runs[1e-20, 0].metrics["epochs"] < 6 == runs[0.05, 1].metrics["epochs"]
    for rate, seed in [(0.05, 1), (1e-20, 0)]:
        assert_same(
            runs[rate, seed], seqjax.train("forecast", learning_rate=rate, seed=seed, **settings)
        )


def test_seeds_may_take_their_shapes_in_another_order(reviews, programs, monkeypatch):
    monkeypatch.setattr("seqjax.tasks.sentiment.sequence_model._WORTH_A_SHAPE", 200)
    settings = {"data": reviews, "model": "rnn", "hidden": 4, "embedding": 4, "epochs": 1}
    settings |= {"sparse_updates": True, "bidirectional": False, "pooling": "last"}
    results = seqjax.ablate("sentiment", seeds=2, together=2, workers=1, **settings)
    assert programs[0].shapes > 1
    assert_same(results.arms[0].runs[1], seqjax.train("sentiment", seed=1, **settings))


@pytest.mark.parametrize(("backend", "sizes"), [("cpu", [1] * 23), ("gpu", [16, 4, 1, 1, 1])])
def test_small_runs_that_differ_in_numbers_are_grouped_on_an_accelerator(
    monkeypatch, backend, sizes
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    configs = [LmConfig(hidden=8, seed=n, dropout=0.1 + n / 100) for n in range(20)]
    configs += [LmConfig(hidden=8, dropout=0), LmConfig(hidden=512), LmConfig(hidden=512, seed=1)]
    assert list(map(len, grouping.groups_of(configs, None))) == sizes


def test_a_signal_outside_training_stops_the_ablation():
    with pytest.raises(Interrupted):
        together.Group(2).run(
            [lambda: os.kill(os.getpid(), signal.SIGINT), lambda: time.sleep(0.2)]
        )
