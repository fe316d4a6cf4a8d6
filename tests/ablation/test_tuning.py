import shutil
from pathlib import Path

import pandas as pd
import pytest

import seqjax
from seqjax.ablation.space import Space
from seqjax.ablation.tuning import _with_whole_heads
from seqjax.report.run import read_history
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.table import find_task

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def ablate(weather, tiny):
    base = tiny | {"data": weather, "out": "study", "workers": 1, "seeds": 1, "epochs": 8}
    return lambda **flags: seqjax.ablate("forecast", **base | flags)


def test_tuning_repeats_on_any_workers_and_after_a_kill(ablate):
    tune = {"tune": {"learning_rate": "1e-6..1e-2"}, "trials": 6}
    first = ablate(**tune)
    trials, rate = first.trials, first.arms[0].tuned["learning_rate"]
    assert len(trials) == 6 and set(trials.status) == {"ok", "pruned"}
    assert rate == trials.learning_rate[trials.valid_mae.idxmin()]
    assert pd.read_csv("study/results.csv").learning_rate.tolist() == [rate]
    assert (
        "lies at the high edge" in str(first) and "Tuning" in Path("study/report.html").read_text()
    )
    folders = list(Path("study/trials").iterdir())
    assert min(len(read_history(folder)["epoch"]) for folder in folders) < 8
    assert {seqjax.Run(folder).config.seed for folder in folders} == {1000}
    assert len(seqjax.compare("study", out="page").frame) == 1

    for folder in folders[::2]:
        shutil.rmtree(folder)
    again = ablate(**tune, workers=2).trials
    pd.testing.assert_frame_equal(*(t.drop(columns="seconds") for t in (trials, again)), rtol=1e-3)


def test_each_arm_tunes_the_flags_that_it_has_and_a_diverged_trial_loses(ablate):
    flags = {"optimizer": "sgd", "clip_norm": 0, "loss": "mse", "epochs": 2}
    results = ablate(vary={"model": ["gru", "ridge"]}, tune={"learning_rate": [1e20, 0.1]}, **flags)
    assert results.trials.status.tolist() == ["diverged", "ok"]
    assert [arm.tuned for arm in results.arms] == [{"learning_rate": "0.1"}, {}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"tune": {"dropout": "0.5..0.1"}}, "the lower one first"),
        ({"tune": {"dropout": "0..1"}}, "must be below 1"),
        ({"tune": {"dropout": "0.1"}}, "LOW..HIGH"),
        ({"tune": {"layers": "1..2.5"}}, "whole number"),
        ({"tune": {"hidden": "4..8"}}, "both given and tuned"),
        ({"tune": {"seed": "1..5"}}, "cannot be tuned"),
        ({"tune": {"momentum": "0..0.9"}}, "no effect in any arm"),
        ({"tune": {"layers": "1..2"}, "vary": {"layers": [1, 2]}}, "set by an arm"),
        ({"trials": 5}, "without --tune"),
    ],
)
def test_a_mistake_stops_tuning_before_it_starts(ablate, flags, message):
    with pytest.raises(seqjax.UserError, match=message):
        ablate(**flags)
    assert not Path("study").exists()


def test_trials_must_be_scored_on_the_same_examples(weather):
    with pytest.raises(seqjax.UserError, match="changes what is scored"):
        flags = {"target": "temp", "model": "ridge", "workers": 1}
        seqjax.ablate("forecast", data=weather, tune={"horizon": [2, 4]}, **flags)


def test_only_an_end_that_could_be_moved_is_an_edge():
    rate, dropout = (
        Space.of(ForecastConfig, *s)
        for s in [("learning_rate", "1e-4..1e-1"), ("dropout", "0..0.5")]
    )
    assert [rate.edge(value) for value in (1.2e-4, 3e-4, 0.09)] == ["low", "", "high"]
    assert [dropout.edge(value) for value in (0, 0.5)] == ["", "high"]
    assert (rate.at(1 / 3), dropout.at(0.5)) == (0.001, 0.25)
    assert Space.of(ForecastConfig, "layers", "1,2,3").edge("3") == "high"


def test_a_tuned_width_suits_the_arms_heads():
    task, flags = find_task("forecast"), {"model": "transformer"}
    assert _with_whole_heads(task, flags, {"hidden": 59}) == {"hidden": 60}
    assert _with_whole_heads(task, flags, {"hidden": 59, "model": "gru"})["hidden"] == 59


@pytest.mark.parametrize(
    "flags",
    [
        {"tune": {"model": "gru,lstm"}, "layers": 2},
        {"tune": {"hidden": "16..128", "dropout": "0..0.5"}},
    ],
)
def test_a_flag_may_owe_its_effect_to_a_tuned_one(reviews, flags, capsys):
    seqjax.ablate("sentiment", data=reviews, dry_run=True, **flags)
    assert capsys.readouterr().out == "base\n"
