"""Runs as a release wrote them. They must go on opening, so never write them again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import seqjax

HERE = Path(__file__).parent


def test_a_forecasting_run_of_format_1_gives_its_own_forecast(compilations):
    run = seqjax.load(HERE / "forecast_1")
    found = run.predict(HERE / "sales.csv").astype({"date": "str"})
    expected = pd.read_csv(run.path / "forecast.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4)
    assert "seasonal_naive" in run.table().text()
    compilations.clear()
    run.predict(pd.read_csv(HERE / "sales.csv")[:-1])
    assert not compilations


PREDICTIONS = json.loads((HERE / "predictions.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_text_run_of_format_1_predicts_as_it_did_and_compiles_once(name, compilations):
    run = seqjax.load(HERE / name)
    options = {"temperature": 0, "length": 12} if run.task.name == "lm" else {}
    found = pd.DataFrame(run.predict(["one two five five", "three one"], **options))
    assert found.to_numpy().tolist() == [pytest.approx(row, abs=1e-4) for row in PREDICTIONS[name]]
    assert run.config.model in run.table().text()
    compilations.clear()
    run.predict(["five", "two two one", "four"], **options)
    assert not compilations


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_text_run_of_format_1_scores_new_data(name):
    run, texts = seqjax.load(HERE / name), ["one two five five one one two", "three one " * 9]
    beside = {"sentiment": ["yes", "no"], "translate": ["un deux", "trois"]}.get(run.task.name)
    scores = run.evaluate(list(zip(texts, beside, strict=True)) if beside else texts)
    assert scores[run.metrics["ranked_by"][0]] >= 0


def test_a_stopped_run_of_format_1_ends_as_it_would_have():
    shutil.copytree(HERE / "stopped_1", "run")
    run = seqjax.load("run").resume(pd.read_csv(HERE / "sales.csv"))
    assert run.metrics["valid"]["mae"] == pytest.approx(10.5967, rel=1e-3)


def test_a_run_of_format_1_is_compared_with_a_newer_one_that_has_more_baselines():
    shutil.copytree(HERE / "forecast_1", "runs/old")
    flags = {"series": "store", "target": "sales", "horizon": 3, "lookback": 8, "padding": False}
    seqjax.train("forecast", data=HERE / "sales.csv", model="ets", out="runs/new", **flags)
    assert len(seqjax.compare("runs", out="page").frame) == 2
