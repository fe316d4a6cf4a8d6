import functools

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqjax
from seqjax.data.tables.reading import read_table
from seqjax.tasks.forecast.config import STRATEGIES, ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare
from seqjax.tasks.forecast.data.windows import gather
from seqjax.tasks.forecast.networks.model import Model, NetworkForecaster
from seqjax.tasks.forecast.scoring.baselines import Ridge, all_baselines
from seqjax.training.weights import weights_of

pytestmark = pytest.mark.usefixtures("without_plots")
SMALL = {"data": "", "target": "temp", "lookback": 6, "horizon": 3, "hidden": 4, "patch": 2}
KEY = jax.random.key(0)


def problem(frame, **changes):
    return prepare(ForecastConfig(**SMALL | changes), read_table(frame))


def untrained(found):
    model = Model(found.config, found.dataset.geometry)
    weights = {name: weight + 0.01 for name, weight in weights_of(model).items()}
    return NetworkForecaster(model, weights, found.config)


def training_batch(found):
    return gather((found.dataset.geometry, found.dataset.resident), found.origins["train"][:4])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("model", ["lstm", "lru", "deltanet", "transformer"])
def test_every_strategy_traces_with_every_kind_of_cell(weather, strategy, model):
    found = problem(
        weather, strategy=strategy, model=model, layers=2, bidirectional=strategy != "seq2seq"
    )
    model = Model(found.config, found.dataset.geometry)
    forecast = jax.eval_shape(model.forecast, training_batch(found)[0])
    assert forecast.point.shape == (4, 1 if strategy == "single" else 3, 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=8)
@given(origin=st.integers(255, 294), value=st.sampled_from([np.nan, -9999, 0, 1e7]), data=st.data())
def test_nothing_after_its_origin_changes_a_forecast(weather, strategy, origin, value, data):
    frame = weather.copy()
    frame.loc[origin - 1 : origin, "wind"] = np.nan  # A gap, which must not be filled backwards.
    other = frame.copy()
    first = data.draw(st.integers(origin + 1, origin + 3))
    other.loc[first:298, ["temp", "wind"]] = value
    options = {
        "window_scaling": True,
        "detrend": True,
        "deseasonalize": True,
        "quantiles": (0.1, 0.9),
    }

    def forecasts(frame):
        found = problem(frame, strategy=strategy, **options)
        ridge = Ridge.fit(found.dataset, found.origins["train"], found.origins["valid"])
        every = [untrained(found), *all_baselines(ridge).values()]
        return [np.broadcast_arrays(*f(found.dataset, np.array([origin]))) for f in every]

    np.testing.assert_array_equal(forecasts(frame), forecasts(other))


@pytest.mark.parametrize(
    ("model", "option"), [("lstm", "window_scaling"), ("cnn", "difference"), ("gru", "padding")]
)
def test_seq2seq_is_causal_at_every_step(weather, model, option):
    found = problem(
        weather, strategy="seq2seq", model=model, season=2, profiles=True, **{option: True}
    )
    strategy, (window, answers) = (
        Model(found.config, found.dataset.geometry).strategy,
        gather((found.dataset.geometry, found.dataset.resident), np.arange(5, 9)),
    )

    strategy.shortcut.kernel[...] += 0.1

    def said(past):
        return (
            strategy.training_forecast(window._replace(past=past), answers, KEY)[0]
            .point[0]
            .sum((1, 2))
        )

    reach = abs(jax.jit(jax.jacobian(said))(window.past))[:, 0].sum(-1) > 0
    assert reach.tolist() == [[row < 2 * (step + 1) for row in range(6)] for step in range(3)]
    wanted = strategy.training_forecast(window, answers, KEY)[1].values
    np.testing.assert_array_equal(wanted[0, 1, :, 0], found.dataset.resident.values[4:7, 0])


def test_recursive_slides_its_window_over_its_own_output(weather):
    found = problem(weather, strategy="recursive", window_scaling=True)
    strategy, (window, answers) = (
        Model(found.config, found.dataset.geometry).strategy,
        training_batch(found),
    )
    one_step = jax.jit(lambda window: strategy.training_forecast(window, answers, KEY)[0].point)
    moved, steps = window, []
    for _ in range(3):
        steps.append(one_step(moved))
        past = np.concatenate([moved.past[:, 1:], steps[-1]], axis=1)
        moved = moved._replace(past=past, known=np.roll(moved.known, -1, axis=1))
    assert steps[0].shape[-1] == 2
    np.testing.assert_allclose(
        jax.jit(strategy.forecast)(window).point, np.hstack(steps)[..., :1], atol=1e-5
    )


@pytest.mark.parametrize("ratio", [0, 1])
def test_teacher_forcing_feeds_only_earlier_truth(weather, ratio):
    found = problem(weather, strategy="encoder_decoder", teacher_forcing=ratio, patch=1)
    strategy, (window, answers) = (
        Model(found.config, found.dataset.geometry).strategy,
        training_batch(found),
    )

    def said(values):
        return strategy.training_forecast(window, answers._replace(values=values), KEY)[0].point[
            0, :, 0
        ]

    reach = jax.jit(jax.jacobian(said))(answers.values)[:, 0, 6:, 0] != 0
    np.testing.assert_array_equal(reach, ratio * np.tri(3, k=-1))


@pytest.mark.parametrize("option", ["relative", "window_scaling", "difference"])
def test_an_aid_that_hides_the_level_moves_the_forecast_with_it(weather, option):
    found = problem(weather, **{"window_scaling": False, option: True})
    forecast = jax.jit(Model(found.config, found.dataset.geometry).forecast)
    window = training_batch(found)[0]
    raised = forecast(window._replace(past=window.past + 5)).point
    np.testing.assert_allclose(raised, forecast(window).point + 5, atol=1e-4)


def test_independent_targets_do_not_see_each_other(weather):
    def forecast(frame):
        found = problem(frame, target="temp,wind", independent=True)
        return untrained(found)(found.dataset, found.origins["test"])[0]

    one, other = forecast(weather), forecast(weather.assign(wind=weather.wind[::-1].to_numpy()))
    np.testing.assert_array_equal(one[..., 0], other[..., 0])
    assert not np.allclose(one[..., 1], other[..., 1])


@functools.cache
def promotions():
    """Sales are 10, or 30 on the day of a promotion. Promotions fall at random."""
    promotion = np.random.default_rng(0).random(403) < 0.3
    promotion[-3:] = [True, False, True]
    sales = np.where(np.arange(403) < 400, 10.0 + 20 * promotion, np.nan)
    days = pd.date_range("2023-01-01", periods=403)
    return pd.DataFrame({"day": days, "temp": sales, "promotion": np.where(promotion, "on", "off")})


@pytest.mark.parametrize("choice", [*STRATEGIES, "ridge"])
def test_a_known_future_acts_on_its_own_step(choice):
    flags = {"strategy": choice, "hidden": 16, "patch": 2, "epochs": 40, "learning_rate": 0.02}
    flags |= {"model": "rnn", "profiles": False, "refit": False}
    flags = {"model": "ridge"} if choice == "ridge" else flags
    run = seqjax.train(
        "forecast",
        data=promotions(),
        target="temp",
        future="promotion",
        lookback=6,
        horizon=3,
        **flags,
    )
    forecast = pd.read_csv(run.path / "forecast.csv")
    assert forecast.day.iloc[-1] == "2024-02-07"
    assert forecast.temp.tolist() == pytest.approx(
        [30] if choice == "single" else [30, 10, 30], abs=3
    )
    assert run.metrics["test"]["mae"] < 0.2 * run.metrics["baselines"]["last_value"]["mae"]
