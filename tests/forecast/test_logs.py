"""Logs of events, and holidays."""

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.data.tables.reading import read_table
from seqjax.data.times.clock import Clock
from seqjax.data.times.reading import Times
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.calendar import holiday_features
from seqjax.tasks.forecast.data.problem import prepare

pytestmark = pytest.mark.usefixtures("without_plots")
COLUMNS = {"series": "item", "target": "sold", "horizon": 2}


@pytest.fixture(scope="module")
def log():
    """Two years of sales, never on a Saturday. Item b stops selling, and one row comes twice."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2022-01-03") + pd.to_timedelta(rng.integers(728 * 1440, size=6000), "min")
    frame = pd.DataFrame({"at": times, "item": rng.choice(["a", "b"], 6000)})
    frame = frame.assign(sold=rng.integers(1, 9, 6000))[times.day_of_week != 5]
    frame = frame[(frame.item == "a") | (frame["at"] < "2023-11")]
    return pd.concat([frame, frame[:1]], ignore_index=True)


def steps(frame, **settings):
    dataset = prepare(ForecastConfig(**COLUMNS | settings), read_table(frame)).dataset
    rows = np.arange(dataset.starts[1], dataset.starts[1] + dataset.lengths[1])
    return pd.Series(dataset.truth[rows, 0], dataset.times_at(rows))


@pytest.mark.parametrize("how", ["sum", "mean", "last"])
@pytest.mark.parametrize(("every", "rule"), [("1D", "D"), ("1W", "W-MON"), ("month", "MS")])
def test_steps_are_those_of_pandas(log, every, rule, how):
    sold = log[log.item == "b"].set_index("at").sold.sort_index(kind="stable")
    expected = sold.resample(rule, label="left", closed="left").agg(how)
    found = steps(log, every=every, aggregate=how)
    np.testing.assert_allclose(found[expected.index], expected)
    # A sum of no sales is 0, to the end of the file.
    assert (found[len(expected) :] == 0).all() and (len(found) > len(expected)) == (how == "sum")


def test_fill_gives_a_table_without_its_zeros_the_same_steps(log):
    daily = log.groupby(["item", log["at"].dt.floor("D")]).sold.sum().reset_index()
    assert steps(daily, fill=0).equals(steps(log, every="1D", aggregate="sum"))
    assert steps(log, every="1D", aggregate="sum", fill="none").isna().any()


def test_a_last_month_that_is_cut_short_is_forecast_and_not_learned(log):
    flags = {"every": "1M", "aggregate": "sum", "model": "last_value"}
    run = seqjax.train("forecast", data=log[log["at"] < "2023-10-10"], **COLUMNS | flags)
    assert pd.read_csv(run.path / "forecast.csv")["at"][0] == "2023-10-01"
    found = run.predict(log)
    december = log.sold[log["at"] >= "2023-12"].sum()
    assert found.sold.tolist() == [december, december, 0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "--every=1D --aggregate=sum --fill=0"),
        ({"every": "1D"}, "--aggregate=sum, mean or last"),
        ({"every": "1m"}, "15min, 1h, 1D, 1W, 1M"),
        ({"every": "1D", "time": "none"}, "need a column of dates"),
        ({"fill": "zero"}, "a number, or none"),
        ({"every": "1D", "aggregate": "sum", "holidays": "Narnia"}, "such as TH, CN"),
    ],
)
def test_what_a_log_lacks_is_named(log, settings, message):
    with pytest.raises(seqjax.UserError, match=message):
        steps(log, **settings)


def holidays(place, dates, clock):
    times = Times(pd.DatetimeIndex(dates).as_unit("us").asi8, dated=True)
    return holiday_features(place, times, clock)


def test_lunar_holidays_and_the_days_around_them():
    # Visakha Bucha, and then Chinese New Year with the Sunday that was worked for it.
    found = holidays("th", ["2024-05-21 09:00", "2024-05-22 09:00", "2024-05-23"], Clock("day"))
    assert found[:, :4].tolist() == [[0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    found = holidays("CN", ["2024-02-04", "2024-02-11"], Clock("day"))
    assert found[:, [0, 1, 6]].tolist() == [[0, 0, 1], [1, 1, 0]]
    months = holidays("CN", ["2023-02-01", "2024-02-01"], Clock("month"))[:, 1]
    assert months[0] == 0 < months[1]


def test_a_holiday_is_learned_and_forecast():
    import holidays as calendars

    days = pd.date_range("2018", "2025-01-20")
    off = pd.DatetimeIndex(calendars.China(years=range(2018, 2026)))
    is_off = days.isin(off)
    frame = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(100 - 60 * is_off, 2)})
    found = seqjax.train("forecast", data=frame, holidays="CN", model="rnn", refit=False).predict(
        frame
    )
    assert (found.y < 70).equals(found.day.isin(off)) and found.y.min() < 50
