"""Files as people save them, from their text to the forecast."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.base import migration
from seqjax.data.tables.reading import read_table

DAYS = pd.date_range("2024-01-01", periods=600).strftime("%Y-%m-%d")


def saved(header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    Path("data.csv").write_text("\n".join([header, *rows, ""]))
    return "data.csv"


def forecast(data, **settings):
    settings = {"model": "last_value", "target": "y", "lookback": 2, "horizon": 2} | settings
    run = seqjax.train("forecast", data=data, **settings)
    return pd.read_csv(run.path / "forecast.csv", dtype=str)


@pytest.mark.parametrize(("cell", "steps"), [("NA", 41), ('""', 41), ("", 40)])
def test_a_lone_columns_missing_value_is_a_step_and_a_blank_line_is_not(cell, steps, capsys):
    found = forecast(saved("y", [*range(5, 25), cell, *range(20)]))
    assert found.time[0] == str(steps + 1)
    assert ("1 empty row skipped" in capsys.readouterr().err) == (steps == 40)


def test_one_slip_does_not_change_the_decimal_mark():
    cells = [f'"{n},{n + 100}"' for n in range(1, 100)] + ['"12,34"']
    with pytest.raises(seqjax.UserError, match="row 101, column y: '12,34' is not a number"):
        forecast(saved("day,y", DAYS[:100], cells))


def test_a_rare_cell_that_can_be_no_slip_tells_the_decimal_mark():
    cells = ['"0,500"'] + [f'"{n},{n + 100}"' for n in range(1, 100)]
    assert forecast(saved("day,y", DAYS[:100], cells)).y[0] == "99.199"


def test_a_slip_does_not_turn_months_into_weeks_nor_few_weeks_into_months():
    months = pd.date_range("2010", periods=60, freq="MS").strftime("%Y%m")
    with pytest.raises(seqjax.UserError, match="row 61, column when: 201430 is no date"):
        forecast(saved("when,y", [*months[:-1], 201430], range(60)))
    weeks = pd.date_range("2023-01-02", periods=60, freq="7D").strftime("%G%V")
    run = seqjax.train(
        "forecast", data=saved("when,y", weeks, range(60)), model="ridge", target="y", lookback=2
    )
    assert run.predict(saved("when,y", weeks[-6:], range(6))).when[0] == pd.Timestamp("2024-02-26")


def test_a_mark_that_first_comes_far_down_is_still_in_doubt():
    file = saved("day;y", DAYS, [*range(599), "1.234"], separator=";")
    with pytest.raises(seqjax.UserError, match="Give --decimal"):
        forecast(file)
    assert forecast(file, decimal="comma").y[0] == "1234"


def test_leading_zeros_far_down_stay_in_a_series_name():
    file = saved("shop,day,y", ["10001"] * 600 + ["02134"] * 600, [*DAYS, *DAYS], range(1200))
    assert set(forecast(file, series="shop").shop) == {"10001", "02134"}


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (pd.date_range("2023-06-05", "2024-12-23", freq="7D").strftime("%G%V"), "2024-12-30"),
        (pd.date_range("2020", "2023-12", freq="MS").strftime("%Y %b").str.upper(), "2024-01-01"),
        (pd.bdate_range("2020", "2024-05-02", freq="BMS").strftime("%F"), "2024-06-03"),
    ],
)
def test_weeks_and_months_go_on_as_they_began(times, following):
    assert forecast(saved("when,y", times[::-1], range(len(times)))).when[0] == following


def test_days_keep_their_dates_when_the_clocks_go_back():
    file = saved("day,y", DAYS[:301], range(301))
    assert forecast(file, timezone="Europe/Berlin").day[0] == "2024-10-28 00:00:00+01:00"
    file = saved("day,y", DAYS[:301] + "T00:00Z", range(301))
    assert forecast(file, timezone="Europe/Berlin").day[0] == "2024-10-28 01:00:00+01:00"


@pytest.mark.parametrize("order", [1, -1])
def test_each_series_has_its_own_repeated_hour(order):
    hours = pd.date_range("2024-10-25", "2024-10-27 01:00", freq="h", tz="UTC")
    local = hours.tz_convert("Europe/Berlin").tz_localize(None).repeat(2)
    frame = pd.DataFrame({"time": local, "shop": ["a", "b"] * 50, "y": np.arange(100)})
    found = forecast(frame[::order], series="shop", timezone="Europe/Berlin")
    assert found.y.tolist() == ["98", "98", "99", "99"]


def test_a_note_under_years_and_a_word_in_the_first_row_are_no_header_or_data():
    file = Path(saved("year,y", range(1980, 2020), range(40)))
    file.write_text(file.read_text() + "Source: ONS 2024\n")
    assert forecast(file).year[0] == "2020"
    quarters = pd.period_range("2010Q1", periods=40, freq="Q")
    assert read_table(saved("when,y", quarters, ["closed", *range(39)])).columns == ["when", "y"]


def test_a_common_zero_among_letters_is_a_category():
    table = read_table(
        saved(
            "day,holiday,y", DAYS, [0] * 585 + [*"abc"] * 5, [0, 1] * 298 + ["shut", "err", "ND", 0]
        )
    )
    assert not table.is_numeric("holiday") and table.is_numeric("y")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"series": "shop", "split": "70,15,15"}, "For percentages"),
        ({"series": "order"}, "too short"),
    ],
)
def test_a_split_that_cannot_be_meant_is_refused(settings, message):
    shops, other = ["a"] * 590 + ["b"] * 10, np.arange(600) % 7
    file = saved("order,shop,day,other,y", range(600), shops, DAYS, other, range(600))
    with pytest.raises(seqjax.UserError, match=message):
        forecast(file, **settings)


def test_a_series_is_known_without_its_leading_zeros():
    file = saved("shop,day,y", ["001"] * 600, DAYS, np.arange(600) % 17)
    run = seqjax.train("forecast", data=file, series="shop", model="ridge", lookback=2)
    assert run.evaluate(pd.read_csv(file))["windows"] == run.metrics["test"]["windows"]


def test_a_new_level_that_hovers_at_the_fence_has_no_outliers(weather, capsys):
    temperature = weather.set_index("time").temp
    run = seqjax.train("forecast", data=temperature, model="ridge")
    run.predict(pd.concat([temperature[:100], temperature[100:-3] + 36, temperature[-3:] * np.nan]))
    notes = capsys.readouterr().err
    assert "3 rows after the last target" in notes and not re.search(r"[3-9] outliers", notes)
    assert "The forecast" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("share", [0.15, 0.4, 0.6])
def test_days_without_a_row_do_not_lengthen_the_step(share):
    days = DAYS[np.random.default_rng(1).random(600) < share]
    found = pd.to_datetime(forecast(saved("day,y", days, range(len(days)))).day)
    assert (found - pd.Timestamp(days[-1])).dt.days.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("frequency", "is_open"),
    [
        ("D", lambda times: times.day_of_week != 6),
        ("D", lambda times: times.day_of_week.isin([0, 2, 4])),
        ("h", lambda times: (times.hour >= 9) & (times.hour < 17)),
        ("30min", lambda times: (times.hour // 6 == 2) & (times.day_of_week < 5)),
    ],
)
def test_times_that_never_occur_are_not_steps(frequency, is_open):
    times = pd.date_range("2024-01-01", "2024-12-31", freq=frequency)
    times = times[is_open(times)]
    frame = pd.DataFrame({"time": times, "y": times.hour + 1.0})[:-9].drop(50)
    found = forecast(frame, model="seasonal_naive", horizon=9)
    assert pd.to_datetime(found.time).tolist() == times[-9:].tolist()
    assert found.y.astype(int).tolist() == (times[-9:].hour + 1).tolist()


def test_each_series_may_be_shut_on_its_own_day():
    frame = pd.DataFrame({"day": pd.to_datetime(DAYS), "y": 1, "shop": "a"})
    both = pd.concat([frame, frame[frame.day.dt.day_of_week != 0].assign(shop="b")])
    found = forecast(both, series="shop", horizon=7)
    weekdays = pd.to_datetime(found.day).dt.day_of_week.groupby(found.shop).agg(set)
    assert weekdays.to_dict() == {"a": set(range(7)), "b": set(range(1, 7))}


@pytest.mark.parametrize(
    ("header", "columns", "following"),
    [
        ("YEAR,DOY", [[2023] * 60, range(1, 61)], "2023-03-02"),
        ("when", [(1949 + np.arange(60) / 12).round(3)], "1954-01-01"),
        ("date,Hour Ending", [DAYS[:3].repeat(24), [*range(1, 25)] * 3], "2024-01-04 01:00:00"),
    ],
)
def test_more_ways_to_write_a_time(header, columns, following):
    found = forecast(saved(f"{header},y", *columns, np.arange(len(columns[0])) % 7))
    assert found.iloc[0, 0] == following


@pytest.mark.parametrize("spelling", ["FY{}", "Semester 1 {}", "Woche 3/{}"])
def test_times_that_cannot_be_read_are_named(spelling):
    file = saved("when,y", map(spelling.format, range(1950, 2020)), np.arange(70) % 7)
    with pytest.raises(seqjax.UserError, match="when.*--time=none"):
        forecast(file)
    assert forecast(file, time="none").time[0] == "71"


def test_the_target_is_never_offered_as_the_series():
    file = saved("year,y", np.arange(400) // 40 + 2000, np.arange(400) % 40)
    with pytest.raises(seqjax.UserError, match="Each series takes one row for each time"):
        forecast(file)


@pytest.mark.parametrize(
    "times", [range(1980, 2020), pd.date_range("2020", periods=40).strftime("%m/%d/%y")]
)
@pytest.mark.parametrize("name", ["wide.csv", "wide.xlsx"])
def test_a_column_for_each_time(times, name):
    wide = pd.DataFrame(np.arange(120).reshape(3, 40), pd.Index([*"abc"], name="land"), times)
    wide.to_csv(name) if name.endswith("csv") else wide.to_excel(name)
    run = seqjax.train("forecast", data=name, model="last_value", horizon=1)
    assert run.predict(name)[["land", "value"]].to_numpy().tolist() == [
        ["a", 39],
        ["b", 79],
        ["c", 119],
    ]


def test_series_named_like_numbers_stay_apart():
    file = saved("code,day,y", ["1.1"] * 600 + ["1.10"] * 600, [*DAYS, *DAYS], range(1200))
    assert set(forecast(file, series="code").code) == {"1.1", "1.10"}


def test_a_target_that_starts_late_is_scaled_by_values_that_are_not_scored():
    late = np.where(np.arange(600) < 500, np.nan, 7)
    run = seqjax.train(
        "forecast", data=saved("day,a,b", DAYS, range(600), late), target="a,b", model="last_value"
    )
    assert pd.read_csv(run.path / "forecast.csv").b[0] == 7
    assert run.metrics["valid"]["mae_by_target"]["b"] is None


@pytest.mark.parametrize("heading", ["X{}", "{} [YR{}]", "{}年"])
def test_a_wide_table_may_decorate_its_years_and_say_when_it_was_made(heading):
    years = {heading.format(year, year): np.arange(6) + year for year in range(1980, 2020)}
    wide = pd.DataFrame({"lat": np.arange(6) / 7, "id": range(6), "updated": "2021-03-04"} | years)
    found = forecast(wide)
    assert list(found.time[:2]) == ["2020", "2021"] and found.id.nunique() == 6


def test_columns_named_like_years_beside_a_week_are_a_long_table():
    long = pd.DataFrame({"week": range(1, 41)} | dict.fromkeys(["1901", "1902", "2001"], range(40)))
    assert forecast(long, target="1902").week[0] == "41"


def test_a_measurement_named_like_a_part_of_a_date_is_no_time():
    assert (
        forecast(saved("HR,y", np.random.default_rng(0).normal(70, 5, 40), range(40))).time[0]
        == "41"
    )


def test_six_digit_days_are_not_taken_for_weeks():
    with pytest.raises(seqjax.UserError, match="--time_format=%y%m%d"):
        forecast(saved("when,y", pd.to_datetime(DAYS).strftime("%y%m%d"), range(600)))


def test_uneven_times_of_day_recur_and_a_run_of_format_1_keeps_its_steps():
    hours = pd.date_range("2024-01-01", periods=40 * 24, freq="h")
    thrice = pd.DataFrame({"time": hours[hours.hour.isin([7, 14, 21])], "y": range(120)})
    assert list(forecast(thrice).time.str[11:13]) == ["07", "14"]
    by_day = pd.DataFrame({"time": hours[hours.hour.isin(range(8, 20))], "y": range(480)})
    assert forecast(by_day).time[0][11:13] == "08"
    old = {"format": 1, "task": "forecast", "settings": {}, "hashes": {"model": ""}}
    assert (
        forecast(by_day, opening_times=migration.record(old)["settings"]["opening_times"]).time[0][
            11:13
        ]
        == "20"
    )
