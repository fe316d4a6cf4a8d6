import numpy as np
import pandas as pd
import pytest

from seqjax.data.tables.reading import read_table
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare
from seqjax.tasks.forecast.scoring.smoothing import ets, theta

TIME = np.arange(120)
WAVE = np.sin(TIME * np.pi / 6)


def forecast(method, values, season=12, origins=(107,)):
    config = ForecastConfig(target="y", horizon=12, season=season)
    dataset = prepare(config, read_table(pd.DataFrame({"step": TIME, "y": values}))).dataset
    return method(dataset, np.array(origins))[0][..., 0]


@pytest.mark.parametrize(
    "values", [50 + 0 * WAVE, 5 + 2.0 * TIME, TIME - 30 + 9 * WAVE, 1.02**TIME * (3 + WAVE)]
)
def test_ets_carries_on_a_level_a_trend_and_either_kind_of_season(values):
    with_gaps = np.where(TIME % 31 == 30, np.nan, values)
    np.testing.assert_allclose(forecast(ets, with_gaps)[0], values[108:], rtol=0.01)


def test_theta_is_the_mean_of_a_line_and_of_smoothing_twice_the_distance_from_it():
    values = 100 + np.random.default_rng(0).normal(0.5, 3, 120).cumsum()
    line = np.polyval(np.polyfit(TIME[:108], values[:108], 1), TIME)
    # For a random walk, smoothing keeps the last value.
    expected = (line[108:] + (2 * values - line)[107]) / 2
    np.testing.assert_allclose(forecast(theta, values, season=1)[0], expected)


def test_theta_puts_a_multiplicative_season_back():
    np.testing.assert_allclose(forecast(theta, 7 * (3 + WAVE))[0], 7 * (3 + WAVE[108:]), rtol=1e-6)


@pytest.mark.parametrize("method", [ets, theta])
def test_no_later_row_and_no_typo_moves_a_forecast_far(method):
    values = 50 + 9 * WAVE + np.random.default_rng(0).normal(0, 1, 120)
    expected = forecast(method, values, origins=(90, 95, 107))
    found = forecast(method, np.where(TIME > 95, 0, values), origins=(90, 95, 107))
    np.testing.assert_array_equal(found[:2], expected[:2])
    assert abs(forecast(method, np.where(TIME == 60, 1e7, values)) - expected[2]).max() < 60


def test_a_series_that_falls_to_zero_makes_no_multiplicative_forecast_explode():
    values = np.maximum(108 - TIME, 0.01) * (2 + WAVE) * np.where(TIME == 109, 1e-9, 1)
    assert forecast(ets, values, origins=range(100, 112)).max() < values.max()
