"""What a run does by itself with short, seasonal, sparse and many series."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.data.tables.reading import read_table
from seqjax.tasks.forecast.config import STRATEGIES, ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare
from seqjax.tasks.forecast.data.windows import gather
from seqjax.tasks.forecast.networks.model import Model
from seqjax.tasks.forecast.scoring.combination import choose_weights

pytestmark = pytest.mark.usefixtures("without_plots")


def train(data, **settings):
    return seqjax.train("forecast", data=data, **settings)


def problem(frame, **settings):
    return prepare(ForecastConfig(**settings), read_table(frame))


def written(run, name="forecast.csv"):
    return pd.read_csv(run.path / name)


def panel(series, **columns):
    parts = [pd.DataFrame({"id": n, "time": range(len(y)), "y": y}) for n, y in enumerate(series)]
    frame = pd.concat(parts)
    return frame.assign(**{name: np.asarray(each)[frame.id] for name, each in columns.items()})


def walks(*lengths):
    rng = np.random.default_rng(0)
    return [100 + rng.normal(1, 1, length).cumsum() for length in lengths]


def test_short_series_keep_the_lookback_and_are_scored_if_they_have_a_horizon_to_spare(capsys):
    run = train(panel(walks(60, 14, 9, 3)), series="id", target="y", horizon=6, model="theta")
    assert run.config.lookback > 12 and "2 series have no validation" in capsys.readouterr().err
    scores = written(run, "series_scores.csv")
    assert scores.groupby("model").id.agg(tuple).unique().tolist() == [(0, 1, 2)]
    naive = scores[scores.model == "last_value"].set_index("id")
    assert naive.mae[1] == pytest.approx(abs(walks(60, 14)[1][8:] - walks(60, 14)[1][7]).mean())
    assert written(run).groupby("id").size().tolist() == [6] * 4


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_padded_window_learns_from_no_other_series_and_no_held_out_row(strategy):
    def loss(series):
        found = problem(panel(series), series="id", target="y", horizon=4, strategy=strategy)
        dataset, origins = found.dataset, found.origins["train"]
        batch = gather((dataset.geometry, dataset.resident), origins[origins >= dataset.starts[1]])
        # A series' size is relative to all others, and only weighted_mse reads it.
        return jax.tree.leaves((batch[0]._replace(size=None), np.where(*batch[1][::-1], 0))), found

    first, second = walks(40, 20)
    expected, found = loss([first, second])
    changed, _ = loss([first[::-1] * 9, np.r_[second[:12], second[12:] * 9]])
    np.testing.assert_equal(changed, expected)
    geometry, model = found.dataset.geometry, Model(found.config, found.dataset.geometry)
    batch = gather((geometry, found.dataset.resident), found.origins["train"])
    assert np.isfinite(jax.jit(model.loss)(batch, jax.random.key(0), None)[0])


@pytest.mark.parametrize(("weekend", "long_season"), [(5, 168), (0, 0)])
def test_hours_have_a_weekly_season_if_they_show_one(weekend, long_season):
    times = pd.date_range("2024", periods=6000, freq="h")
    noise = np.random.default_rng(0).normal(0, 0.1, len(times))
    frame = pd.DataFrame(
        {"time": times, "y": times.hour + weekend * (times.day_of_week > 4) + noise}
    )
    run = train(frame, model="seasonal_naive")
    assert (run.config.season, run.config.horizon, run.config.long_season) == (24, 24, long_season)
    assert run.config.lookback >= long_season and run.metrics["test"]["mae"] < 0.13


def test_intermittent_demand_is_forecast_at_its_volume(capsys):
    rng = np.random.default_rng(0)
    sales = [size * (rng.random(300) < 0.2) for size in range(1, 21)] + [np.zeros(300)]
    flags = {"horizon": 7, "quantiles": "0.1,0.9", "combine": False, "refit": False}
    flags |= {"model": "rnn", "hidden": 8, "epochs": 4}
    found = written(train(panel(sales), series="id", target="y", **flags))
    assert "forecast is its mean" in capsys.readouterr().err
    assert found.y.sum() == pytest.approx(7 * 0.2 * 210, rel=0.2)
    values = found.set_index("id").filter(like="y")
    assert (values >= 0).all(axis=None) and (values.loc[20] == 0).all(axis=None)


@pytest.mark.parametrize(("first", "goes_below"), [(59, False), (-1, True)])
def test_only_a_series_that_has_been_negative_is_forecast_to_be(first, goes_below):
    frame = pd.DataFrame({"step": range(60), "y": range(60, 0, -1)})
    frame.loc[0, "y"] = first
    found = written(train(frame, target="y", model="theta", horizon=6, quantiles="0.1,0.9"))
    assert (found[["y", "y_q0.1"]].min() < 0).tolist() == [goes_below] * 2


@pytest.mark.parametrize("role", ["future", "features"])
def test_a_column_that_is_rare_in_training_stays_within_what_was_learned(weather, role):
    rain = np.zeros(300)
    rain[[20, 90]], rain[260:] = 0.1, 40
    values = problem(weather.assign(rain=rain), target="temp", **{role: "rain"}).dataset.resident
    assert abs(values.values).max() < 10


def test_a_number_that_is_fixed_for_a_series_reaches_the_model():
    # One row cannot show whether a series rises or falls.
    kinds = np.arange(40) % 2
    frame = panel([500 + np.arange(60.0) * (2 * k - 1) for k in kinds], area=100.0 + 50 * kinds)
    flags = {"horizon": 1, "lookback": 1, "combine": False, "refit": False}
    run = train(frame, series="id", target="y", **flags)
    np.testing.assert_allclose(written(run).y, 500 + 60 * (2 * kinds - 1), atol=0.3)
    new = frame[frame.id == 0].assign(id=99, area=150)
    assert run.predict(new).y[0] > written(run).y[0] + 1


def test_an_ensemble_is_the_mean_of_its_seeds(weather, tiny):
    flags = tiny | {"refit": True}
    both = train(weather, ensemble=2, seed=3, **flags)
    each = [written(train(weather, seed=seed, **flags)).temp for seed in (6, 7)]
    np.testing.assert_allclose(written(both).temp, np.mean(each, axis=0), rtol=1e-6)
    np.testing.assert_allclose(seqjax.load(both.path).predict(weather).temp, written(both).temp)


def test_a_combination_is_the_weighted_mean_of_its_parts_and_says_so(weather, tiny):
    run, alone = (train(weather, **tiny | {"combine": c, "refit": True}) for c in (True, False))
    weights = json.loads((run.path / "combination.json").read_text())
    windows = {name: tiny[name] for name in ("target", "lookback", "horizon")}
    parts = {n: alone if n == "network" else train(weather, model=n, **windows) for n in weights}
    expected = sum(weights[name] * written(part).temp for name, part in parts.items())
    np.testing.assert_allclose(written(run).temp, expected, rtol=1e-6)
    assert "gru combined" in run.table().text()
    assert f"{alone.metrics['test']['mae']:.4g}" in run.metrics["remarks"][0]


@pytest.mark.parametrize(
    ("sizes", "flags", "expected"),
    [
        ((1, 1, 1, 1), {}, {"network": 0.5, "ets": 0.25, "theta": 0.25}),
        ((1, 9, 9, 9), {}, {"network": 1}),
        ((9, 9, 9, 1), {}, {"network": 0.1, "ridge": 0.9}),
        ((2, 1, 1, 2), {"future": "wind"}, {"network": 1}),
    ],
)
def test_weights_leave_the_usual_ones_only_for_a_clear_gain(weather, sizes, flags, expected):
    found = problem(weather, target="temp", horizon=4, **flags)

    def off_by(size):
        return lambda data, origins: (data.truth[data.geometry.target_rows(origins)] + size, None)

    every = dict(zip(("network", "ets", "theta", "ridge"), map(off_by, sizes), strict=True))
    assert choose_weights(every, found.dataset, found.origins["valid"], np.ones((1, 1))) == expected


def test_metric_decides_and_pinball_is_the_mean_loss_of_the_quantiles(weather, tiny):
    from sklearn.metrics import mean_pinball_loss

    run = train(weather, metric="pinball", quantiles="0.2,0.9", **tiny)
    assert run.metrics["ranked_by"][0] == "pinball"
    assert written(run, "history.csv").columns[2] == "valid_pinball"
    run.evaluate(weather, forecasts="each.csv")
    each = pd.read_csv("each.csv")
    losses = [mean_pinball_loss(each.temp_actual, each[f"temp_q{q}"], alpha=q) for q in (0.2, 0.9)]
    assert run.metrics["test"]["pinball"] == pytest.approx(np.mean(losses))
    with pytest.raises(seqjax.UserError, match="choose one of mae"):
        train(weather, metric="accuracy", **tiny)
