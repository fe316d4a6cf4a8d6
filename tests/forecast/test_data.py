import numpy as np
import pandas as pd
import pytest

from seqjax.base.errors import UserError
from seqjax.data.tables.reading import read_table
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare


def problem(frame, **settings):
    settings = {"data": "", "target": "temp", "lookback": 8, "horizon": 4} | settings
    return prepare(ForecastConfig(**settings), read_table(frame))


def changed(frame, column, rows, value):
    frame = frame.astype({column: object if isinstance(value, str) else frame[column].dtype})
    frame.loc[rows, column] = value
    return frame


def assert_same_inputs(found, expected):
    np.testing.assert_array_equal(found.dataset.resident.values, expected.dataset.resident.values)


def test_order_repeats_and_counters_make_no_difference(weather):
    messy = pd.concat([weather, weather[40:45]]).sample(frac=1, random_state=0)
    messy = messy.assign(n=np.arange(len(messy)), month=messy.time.dt.month, unit="C")
    found = problem(messy)
    assert_same_inputs(found, problem(weather))
    assert "n (a row counter), month (part of the date), unit (constant)" in found.notes[1]
    assert "5 repeated rows dropped" in found.notes[2]


def test_rows_that_disagree_are_named(weather):
    with pytest.raises(UserError, match="rows 20 and 300 have the same time .* differ in temp"):
        problem(pd.concat([weather, weather[20:21].assign(temp=0.0)]))


def test_a_forgotten_series_column_is_suggested(weather):
    with pytest.raises(UserError, match="--series=city"):
        problem(pd.concat([weather.assign(city="a"), weather.assign(city="b")]))


def test_a_gap_an_empty_cell_a_marker_and_a_word_are_all_missing(weather):
    weather = weather[["time", "temp"]]
    gap = problem(weather.drop([50, 280]))
    for value in (np.nan, -9999, "offline"):
        assert_same_inputs(problem(changed(weather, "temp", [50, 280], value)), gap)
    values, observed = gap.dataset.resident[:2]
    assert values[50, 0] == values[49, 0] != values[51, 0]
    assert np.flatnonzero(~observed[:300, 0]).tolist() == [50, *range(210, 300)]
    assert np.isnan(gap.dataset.truth[280, 0])


def test_9999_among_its_like_is_a_value(weather):
    sales = changed(weather.assign(temp=weather.temp * 500), "temp", [50], 9999)
    assert problem(sales).dataset.truth[50, 0] == 9999


def test_outliers_keep_their_values_and_move_neither_the_scale_nor_an_input_far(weather):
    spiked = problem(changed(changed(weather, "wind", [20, 21], 1e6), "temp", [30], 1e6)).dataset
    plain = problem(weather).dataset.resident.values
    np.testing.assert_allclose(spiked.resident.values[51:], plain[51:], atol=0.1)
    assert spiked.truth[30, 0] == spiked.filled[30, 0] == 1e6 and spiked.resident.values.max() < 120


def test_a_lasting_jump_is_followed(weather):
    jumped = problem(changed(weather, "temp", slice(280, None), 500)).dataset
    restored = jumped.restore(jumped.resident.values[None, 282:286, :1], np.array([281]))
    np.testing.assert_allclose(restored, 500, rtol=1e-5)


@pytest.mark.parametrize("slip", ["jitter", "jump", "half a step"])
def test_a_clock_that_slips_keeps_its_rows_in_step(weather, slip):
    minutes = {
        "jitter": np.random.default_rng(0).uniform(-12, 12, 300),
        "jump": np.where(np.arange(300) < 100, 0, 20),
        "half a step": np.where(np.arange(300) < 150, 0, -29),
    }[slip]
    found = problem(weather.assign(time=weather.time + pd.to_timedelta(minutes, "min")))
    assert str(found.dataset.clock) == "every hour"
    np.testing.assert_array_equal(found.dataset.truth[:300, 0], weather.temp)


def test_a_mistyped_year_is_named_rather_than_filled(weather):
    with pytest.raises(UserError, match="rows 299 and 7 lie .* steps apart"):
        problem(changed(weather, "time", [7], pd.Timestamp("2204-03-10 07:00")))


def test_nothing_is_fitted_on_later_rows(weather):
    later = changed(
        changed(weather, "temp", slice(210, None), 3.0), "wind", slice(210, None), -9999
    )
    settings = {"log": True, "detrend": True, "deseasonalize": True, "lookback": None}
    one, other = problem(weather, **settings), problem(later, **settings)
    assert one.config == other.config
    np.testing.assert_array_equal(
        one.dataset.resident.values[:210], other.dataset.resident.values[:210]
    )


@pytest.mark.parametrize(
    "transforms", ["", "log", "detrend", "deseasonalize", "log detrend deseasonalize"]
)
def test_transforms_are_undone(weather, transforms):
    found = problem(weather, **dict.fromkeys(transforms.split(), True))
    dataset, origins = found.dataset, found.origins["test"]
    rows = dataset.geometry.target_rows(origins)
    restored = dataset.restore(dataset.resident.values[rows, :1], origins)
    np.testing.assert_allclose(restored, dataset.truth[rows], rtol=1e-5)


def test_each_series_has_its_own_scale_and_length(weather):
    both = pd.concat(
        [weather.assign(id="s10"), weather.assign(id="s9", temp=weather.temp * 1e3)[:200]]
    )
    dataset = problem(both, series="id").dataset
    assert (dataset.names, dataset.lengths.tolist()) == ([("s9",), ("s10",)], [200, 300])
    for start, rows in zip(dataset.starts, (140, 210), strict=True):
        training = dataset.resident.values[start : start + rows, 0]
        assert (training.mean(), training.std()) == pytest.approx((0, 1), abs=1e-4)


def test_texts_become_categories_of_the_training_rows(weather):
    sky = np.where(np.arange(300) < 250, np.tile(["rain", "sun", "sun"], 100), "snow")
    dataset = problem(weather.assign(sky=sky), features="sky", calendar=False).dataset
    assert dataset.resident.values[[0, 1, 299], 1:].tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("frequency", "rows", "season", "horizon"),
    [
        ("MS", 144, 12, 12),
        ("QS", 100, 4, 8),
        ("D", 400, 7, 14),
        ("B", 400, 5, 10),
        ("h", 2000, 24, 24),
        ("YS", 100, 1, 10),
    ],
)
def test_defaults_follow_the_frequency(frequency, rows, season, horizon):
    frame = pd.DataFrame({"time": pd.date_range("1900", periods=rows, freq=frequency)})
    frame["temp"] = np.random.default_rng(0).normal(size=rows)
    config = problem(frame, lookback=None, horizon=None).config
    assert (config.season, config.horizon) == (season, horizon)


@pytest.mark.parametrize(("wave", "season"), [(1, 17), (0, 1)])
def test_without_dates_the_season_is_measured(wave, season):
    steps = np.arange(600)
    values = (
        wave * np.sin(2 * np.pi * steps / 17)
        + steps / 100
        + np.random.default_rng(0).normal(0, 0.3, 600)
    )
    assert problem(pd.DataFrame({"temp": values})).config.season == season


def test_resolved_settings_resolve_to_themselves(weather_csv):
    first = prepare(
        ForecastConfig(data=str(weather_csv), target="TEMP"), read_table(weather_csv)
    ).config
    assert None not in (
        first.lookback,
        first.horizon,
        first.epochs,
        first.learning_rate,
        first.time,
    )
    assert prepare(first, read_table(weather_csv)).config == first


def test_spellings_of_one_label_are_merged_unless_they_are_two_series(weather):
    frame = weather.assign(id="Köln", sky=np.tile(["rain", "sun"], 150))
    messy = changed(changed(frame, "id", [5], "KÖLN "), "sky", [3], "Ｓun.")
    found = problem(messy, series="id")
    assert_same_inputs(found, problem(frame, series="id"))
    assert found.dataset.names == [("Köln",)]
    two = pd.concat([weather.assign(id="a"), weather.assign(id="A")])
    assert problem(two, series="id").dataset.names == [("A",), ("a",)]


@pytest.mark.parametrize(
    ("value", "size", "missing", "is_missing"),
    [
        (-9999, 1, None, True),
        (-9999, 1, "none", False),
        (-999, 100, None, False),
        (9999, 1, None, False),
        (9999, 1, "9999", True),
        (-99.9, 1, "-99.9,9999", True),
    ],
)
def test_only_an_unmistakable_marker_or_a_named_one_is_missing(
    weather, value, size, missing, is_missing
):
    frame = changed(weather.assign(temp=(weather.temp - 20) * size), "temp", [50], value)
    found = problem(frame, missing=missing)
    assert np.isnan(found.dataset.truth[50, 0]) == is_missing
    assert is_missing or f"--missing={value}" in found.notes[-1]


def test_planned_values_are_taken_as_written(weather):
    planned = changed(
        weather.assign(holiday=np.where(weather.index % 7, np.nan, 1)), "wind", [280], 500
    )
    found = problem(planned, future="holiday,wind", calendar=False).dataset.resident.values
    assert (found[:300, 1] > 0).tolist() == (weather.index % 7 == 0).tolist()
    assert found[280, 2] > 100


def test_short_and_idle_series_spoil_neither_the_defaults_nor_the_scores(weather):
    idle = weather.assign(id="idle", temp=weather.temp.where(weather.index > 250, 0))
    shorts = [weather[:10].assign(id=name) for name in "abc"]
    found = problem(
        pd.concat([weather.assign(id="long"), idle, *shorts]), series="id", horizon=None
    )
    assert found.config.horizon == 24
    assert found.dataset.targets[0].scale.deviation[3] > 1.2
