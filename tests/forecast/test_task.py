import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.data.tables.reading import read_table
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare
from seqjax.tasks.forecast.scoring.baselines import Ridge


def train(data, **settings):
    return seqjax.train("forecast", data=data, **settings)


def test_scores_of_the_naive_forecasts_by_hand():
    values = [1, 2, 3, 5, 4, 6, 7, 9, 8, 12, np.nan, 10]
    frame = pd.DataFrame({"step": range(12), "y": values})
    run = train(frame, model="last_value", lookback=1, horizon=2, season=2, split="6,3,3")
    # The test windows forecast (12, missing) from 8 and (missing, 10) from 12.
    spread, seasonal = np.std(values[:6]), np.mean([2, 3, 1, 1, 3, 3, 1])
    expected = {"mae": 3, "rmse": 10**0.5, "smape": (800 / 20 + 400 / 22) / 2, "mase": 3 / seasonal}
    expected |= {"scaled_mae": 3 / spread, "scaled_mse": 10 / spread**2, "windows": 2}
    expected |= {"wape": 6 / 22, "bias": -2 / 22}
    assert {name: run.metrics["test"][name] for name in expected} == pytest.approx(expected)
    assert run.metrics["test"]["mae_by_step"] == [4, 2]
    assert run.metrics["baselines"]["seasonal_naive"]["mae_by_step"] == [3, 2]


@pytest.mark.parametrize("rate", [1, 5])
def test_seasonal_naive_is_exact_on_an_exact_season(rate):
    frame = pd.DataFrame({"y": np.tile([3.0, 1, 4, 1, 5, 9, 2], 100)})
    run = train(frame, model="seasonal_naive", lookback=2, horizon=10, sampling_rate=rate)
    assert (run.config.season, run.metrics["test"]["mae"]) == (7, 0)


def test_ridge_equals_a_fit_that_leaves_out_each_missing_target():
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(900) * 0.3) + rng.normal(0, 0.2, 900)
    values[1:-1][rng.random(898) < 0.25] = np.nan
    config = ForecastConfig(data="", lookback=5, horizon=2, window_scaling=False)
    problem = prepare(config, read_table(pd.DataFrame({"y": values})))
    origins, (scaled, observed) = problem.origins["train"], problem.dataset.resident[:2]
    inputs = np.c_[scaled[origins[:, None] + np.arange(-4, 1), 0], np.ones(len(origins))]
    rows = observed[origins + 2, 0]
    changes = (scaled[origins + 2] - scaled[origins])[rows, 0]
    expected = np.linalg.lstsq(inputs[rows], changes)[0]
    found = Ridge.fit(problem.dataset, origins, 1e-6).weights[:, 1]
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("model", ["gru", "dense", "cnn"])
def test_a_network_learns_a_daily_wave(weather, tiny, model):
    run = train(
        weather,
        **tiny | {"model": model, "epochs": 40, "learning_rate": 0.02},
    )
    assert run.metrics["test"]["mae"] < 0.25 * run.metrics["baselines"]["last_value"]["mae"]
    history = pd.read_csv(run.path / "history.csv")
    assert run.metrics["valid"]["mae"] == pytest.approx(history.valid_mae.min(), rel=1e-5)
    assert {"train_loss", "learning_rate", "gradient_norm", "seconds"} <= set(history)


def test_a_moved_run_repeats_its_own_forecast_and_scores(cli, weather, weather_csv, tiny):
    run = train(weather_csv, out="first", tensorboard=True, **tiny)
    forecast, test = (run.path / "forecast.csv").read_text(), run.metrics["test"]
    assert list((run.path / "tensorboard").glob("events.*"))
    assert forecast.startswith("time,temp\n2024-03-22 12:00:00,")
    shutil.move("first", "moved")
    weather_csv.unlink()
    respelled = weather.assign(time=weather.time.dt.strftime("%d.%m.%Y %H:%M")).rename(
        columns=str.upper
    )
    respelled.iloc[::-1, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    assert cli("predict", "moved", data="new.csv")[:2] == (0, forecast)

    scores = json.loads(cli("evaluate", "moved", data="new.csv", forecasts="each.csv")[1])
    assert {name: scores[name] for name in test} == test
    each = pd.read_csv("each.csv")
    assert list(each) == ["forecast_origin", "step", "time", "temp", "temp_actual"]
    assert (each.temp - each.temp_actual).abs().mean() == pytest.approx(test["mae"])


def test_evaluate_scores_only_rows_that_the_run_has_not_seen(weather, tiny):
    run = train(weather, **tiny)
    with pytest.raises(seqjax.UserError, match="learned from this data"):
        run.evaluate(weather[:200])
    assert run.evaluate(weather[:200], include_seen=True)["windows"] == 189
    another_sensor = weather.assign(temp=weather.temp + 1)
    assert run.evaluate(another_sensor[:200])["windows"] == 189


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="wind"), "no column wind"),
        (lambda frame: frame[:5], "needs the last 8 steps"),
        (lambda frame: frame[::2], "every 2 hours, but the run learned from a row every hour"),
    ],
)
def test_predict_refuses_a_file_that_does_not_fit(weather, tiny, spoil, message):
    with pytest.raises(seqjax.UserError, match=message):
        train(weather, **tiny).predict(spoil(weather))


def test_many_series_with_a_short_and_a_new_one(weather, tiny):
    tiny = tiny | {"profiles": True, "combine": True, "refit": True}
    large = weather.assign(id="large", temp=weather.temp * 1000)
    run = train(
        pd.concat([weather.assign(id="small"), large, weather[:3].assign(id="short")]),
        series="id",
        **tiny,
    )
    forecast = pd.read_csv(run.path / "forecast.csv").set_index("id").temp
    assert forecast.groupby("id").size().to_dict() == {"large": 4, "short": 4, "small": 4}
    np.testing.assert_allclose(forecast["large"], forecast["small"] * 1000, rtol=1e-4)
    new = run.predict(weather.assign(id="new", temp=weather.temp * 50))
    np.testing.assert_allclose(new.temp, forecast["small"] * 50, rtol=0.02)


@pytest.mark.parametrize(
    "settings", [{"model": "last_value"}, {"model": "rnn", "hidden": 8, "epochs": 2}]
)
def test_intervals_do_not_cross_and_cover_what_they_claim(settings):
    walk = pd.DataFrame({"y": np.random.default_rng(0).normal(size=8000).cumsum()})
    run = train(walk, lookback=8, horizon=4, quantiles=[0.1, 0.5, 0.9], **settings)
    assert run.metrics["test"]["coverage"] == pytest.approx(0.8, abs=0.04)
    low, middle, high = run.predict(walk)[["y_q0.1", "y_q0.5", "y_q0.9"]].to_numpy().T
    assert (low < middle).all() and (middle < high).all()
    assert (high - low)[-1] / (high - low)[0] == pytest.approx(2, abs=0.4)


def test_transforms_carry_a_trend_and_season_into_a_later_file():
    months = np.arange(150)
    sales = np.exp(months / 50) * (2 + np.sin(months * np.pi / 6))
    frame = pd.DataFrame({"month": pd.date_range("2000", periods=150, freq="MS"), "sales": sales})
    run = train(
        frame[:120],
        model="ridge",
        log=True,
        detrend=True,
        deseasonalize=True,
        horizon=6,
        lookback=12,
    )
    np.testing.assert_allclose(run.predict(frame[101:144]).sales, sales[144:], rtol=0.05)


def test_a_refit_changes_the_forecast_but_not_the_scores(weather, tiny):
    plain, refitted = train(weather, **tiny), train(weather, **tiny | {"refit": True})
    assert refitted.metrics["test"] == plain.metrics["test"]
    written = pd.read_csv(refitted.path / "forecast.csv").temp
    np.testing.assert_allclose(seqjax.load(refitted.path).predict(weather).temp, written, rtol=1e-8)
    assert not np.allclose(plain.predict(weather).temp, written)
    assert refitted.evaluate(weather) == plain.evaluate(weather)
    later = pd.concat([weather, weather[:20].assign(time=weather.time + pd.Timedelta(hours=300))])
    assert (refitted.evaluate(later)["windows"], plain.evaluate(later)["windows"]) == (17, 62)


def test_without_the_coming_values_there_is_no_forecast(weather, capsys):
    run = train(weather, target="temp", model="ridge", future="wind", horizon=4)
    assert not (run.path / "forecast.csv").exists()
    assert "needs the coming values of wind" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["rnn", "ridge"])
def test_a_rare_flagged_day_is_learned_and_a_typo_is_not(model):
    days = pd.date_range("2020-01-01", "2024-11-18")
    flag = ((days.month == 11) & (days.day == 11)).astype(int)
    sales = np.random.default_rng(0).normal(100, 5, len(days)) + 1500 * flag
    sales[400], sales[-14:] = 1e7, np.nan
    frame = pd.DataFrame({"day": days, "sales": sales, "sale": flag})
    found = (
        train(frame, target="sales", future="sale", model=model, refit=False).predict(frame).sales
    )
    assert 1200 < found.pop(6) < 2000 and found.between(70, 130).all()


@pytest.mark.parametrize(
    "settings", [{"model": "ridge"}, {"model": "rnn", "hidden": 8, "epochs": 4}]
)
def test_a_level_that_training_never_saw_is_kept(settings):
    values = np.random.default_rng(0).normal(100, 3, 600) + 50 * (np.arange(600) >= 540)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=600), "y": values})
    assert train(frame, **settings).predict(frame).y.between(130, 165).all()


def test_an_item_that_never_sold_is_not_forecast_to(weather, tiny):
    both = pd.concat(
        [weather.assign(id="a", temp=weather.temp * 1e4), weather.assign(id="b", temp=0)]
    )
    found = train(both, series="id", **tiny).predict(both)
    assert (found.temp == 0).tolist() == (found.id == "b").tolist()


def test_ridge_stays_small_with_many_columns_known_far_ahead():
    known = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 20))).add_prefix("x")
    run = train(
        known.assign(y=3 * known.x4), target="y", future=list(known), model="ridge", horizon=100
    )
    assert run.metrics["test"]["mae"] < 0.01 and run.metrics["parameters"] < 100 * 900


@pytest.mark.parametrize(("frequency", "rate"), [("10min", 6), ("h", 1)])
@pytest.mark.parametrize("recipe", ["jena_textbook", "jena_best"])
def test_the_jena_recipes_look_a_day_ahead(cli, recipe, frequency, rate):
    times = pd.date_range("2020", periods=2000, freq=frequency)
    pd.DataFrame({"time": times, "T (degC)": times.hour}).to_csv("a.csv", index=False)
    flags = Path(__file__).parents[2] / f"experiments/forecast/{recipe}.flags"
    assert cli("forecast", flagfile=flags, data="a.csv", model="last_value", out="run")[0] == 0
    assert pd.Timestamp(pd.read_csv("run/forecast.csv").time.max()) - times[-1] == pd.Timedelta(
        "1D"
    )
    assert seqjax.load("run").config.sampling_rate == rate
