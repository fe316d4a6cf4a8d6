"""Runs as a release wrote them. They must go on opening, so never write them again."""

from pathlib import Path

import pandas as pd

import seqjax

HERE = Path(__file__).parent


def test_a_forecasting_run_of_format_1_gives_its_own_forecast():
    run = seqjax.load(HERE / "forecast_1")
    found = run.predict(HERE / "sales.csv").astype({"date": "str"})
    expected = pd.read_csv(run.path / "forecast.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4)
    assert "seasonal_naive" in run.table().text()
