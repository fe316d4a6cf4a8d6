from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.base.errors import UserError
from seqjax.data.tables.reading import read_table
from seqjax.data.times.clock import infer_clock
from seqjax.data.times.columns import find_time_columns
from seqjax.data.times.reading import read_times

DAYS = pd.date_range("2024-02-20", periods=20)
HOURS = pd.date_range("2024-02-28 20:00", periods=30, freq="h")
MONTHS = pd.date_range("2023-06-01", periods=14, freq="MS")


def times_of(columns, spelling=None, timezone=""):
    table = read_table(pd.DataFrame(columns))
    return read_times(table, find_time_columns(table, table.columns), spelling, timezone)


@pytest.mark.parametrize(
    ("stamps", "spelling"),
    [
        *(
            (DAYS, s)
            for s in [
                "%Y-%m-%d",
                "%d/%m/%Y",
                "%m/%d/%Y",
                "%d.%m.%y",
                "%Y/%m/%d",
                "%y-%m-%d",
                "%Y%m%d",
            ]
        ),
        *((DAYS, s) for s in ["%d-%b-%Y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日"]),
        *((HOURS, s) for s in ["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]),
        *(
            (MONTHS, s)
            for s in [
                "%Y-%m",
                "%b-%y",
                "%B %Y",
                "%m/%Y",
                "%Y%m",
                "%m.%Y",
                "%Y.%m",
                "%YM%m",
                "%Y年%m月",
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_spellings(stamps, spelling):
    assert list(times_of({"date": stamps.strftime(spelling)}).shown()) == list(stamps)


@pytest.mark.parametrize(
    "columns",
    [
        {"date": HOURS.strftime("%d/%m/%Y"), "time": HOURS.strftime("%H:%M")},
        {"Date": HOURS.strftime("%Y-%m-%d"), "Hour": HOURS.hour},
        {"hour": HOURS.hour, "day": HOURS.day, "month": HOURS.strftime("%b"), "year": HOURS.year},
        {"ปี": HOURS.year + 543, "เดือน": HOURS.month, "วัน": HOURS.day, "ชั่วโมง": HOURS.hour},
        {"when": HOURS.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00")},
        {"when": HOURS.strftime("%d/%m/2567 %H:%M")},
        {"date": (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
        {"any name": HOURS.as_unit("ns").astype("int64")},
        {"date": HOURS.strftime("%Y-%m-%d"), "time": HOURS.strftime("%H.%M.%S")},
        {"end": HOURS.strftime("%Y-%m-%d %H:%M").str.replace("29 00:", "28 24:")},
        {"updated": (HOURS[::-1] + pd.Timedelta("1s")).astype(str), "date": HOURS.astype(str)},
        {"timestamp": HOURS.as_unit("s").astype("int64")},
    ],
    ids=",".join,
)
def test_other_forms_of_the_same_hours(columns):
    assert list(times_of(columns).shown().tz_localize(None)) == list(HOURS)


def test_thai_months_and_digits():
    found = times_of({"วันที่": ["๒๘ ก.พ. ๒๕๖๗", "29 กุมภาพันธ์ พ.ศ. 2567", "1 มี.ค. 67"]})
    assert list(found.shown()) == list(pd.date_range("2024-02-28", periods=3))


def test_day_first_or_month_first_is_asked():
    columns = {"date": ["01/02/2024", "01/03/2024", "01/04/2024"]}
    with pytest.raises(UserError, match="--time_format='%d/%m/%Y' or --time_format='%m/%d/%Y'"):
        times_of(columns)
    assert times_of(columns, "%d/%m/%Y").shown()[1] == pd.Timestamp("2024-03-01")


def test_one_format_holds_for_a_column():
    texts = [*DAYS.strftime("%d/%m/%Y")[:5], "02/25/2024", *DAYS.strftime("%d/%m/%Y")[6:]]
    with pytest.raises(UserError, match="row 5, column date: '02/25/2024'"):
        times_of({"date": texts})


@pytest.mark.parametrize("start", ["2024-03-30 20:00", "2024-10-26 20:00"])
@pytest.mark.parametrize("with_offsets", [True, False])
def test_hours_stay_even_when_the_clocks_change(start, with_offsets):
    local = pd.date_range(start, periods=12, freq="h", tz="Europe/Berlin")
    if with_offsets:
        times = times_of({"time": [stamp.isoformat() for stamp in local]})
    else:
        times = times_of({"time": local.strftime("%Y-%m-%d %H:%M")}, timezone="Europe/Berlin")
    assert list(times.shown()) == list(local)
    assert list(times.values.view("datetime64[us]")) == list(local.tz_localize(None))


FREQUENCIES = [
    "s",
    "10min",
    "h",
    "D",
    "B",
    "W",
    "4W",
    "SMS",
    "SME",
    "MS",
    "ME",
    "QS",
    "QE",
    "YS",
    "YE",
]


@given(
    st.sampled_from(FREQUENCIES), st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2040").date())
)
def test_a_clock_goes_on_as_pandas_would(frequency, start):
    stamps = pd.date_range(start, periods=40, freq=frequency)
    known = times_of({"time": stamps[:20].delete(7)})
    clock = infer_clock(known, np.ones(18, bool))
    assert list(clock.advance(known.take([-1] * 20), np.arange(1, 21)).shown()) == list(stamps[20:])
    assert np.diff(clock.position(known)).round(3).tolist() == [1] * 6 + [2] + [1] * 11


@pytest.mark.parametrize(
    "columns",
    [
        {"Datum": DAYS.strftime("%Y%m%d").astype(int)},
        {"date": DAYS.astype(str), "sunrise": [f"6:{minute}" for minute in range(30, 50)]},
        {"วันที่": DAYS.strftime("%d/%m/67")},
    ],
    ids=",".join,
)
def test_other_forms_of_the_same_days(columns):
    assert list(times_of(columns).shown()) == list(DAYS)


def test_years_and_weeks():
    weeks = pd.date_range("2020-12-14", periods=6, freq="7D")
    assert list(
        times_of(weeks.isocalendar()[["year", "week"]].reset_index(drop=True)).shown()
    ) == list(weeks)


def test_digits_that_could_be_several_dates_are_asked_about_and_then_replayed():
    days = pd.date_range("2021-01-01", periods=60)
    table = read_table(pd.DataFrame({"date": days.strftime("%d%m%Y")}))
    with pytest.raises(UserError, match="--time_format=%d%m%Y"):
        read_times(table, ("date",), None, "")
    assert list(read_times(table, ("date",), "%d%m%Y", "", strict=False).shown()) == list(days)


def test_a_measurement_is_not_a_time_whatever_its_name():
    table = read_table(
        pd.DataFrame({"lead time": np.random.default_rng(0).choice(9999, 50, False)})
    )
    assert find_time_columns(table, table.columns) == ()


def test_the_fifteenth_and_the_thirtieth_go_on_through_february():
    days = ["10-30", "11-15", "11-30", "12-15", "12-30"]
    known = times_of({"time": [f"2022-{day}" for day in days]})
    ahead = infer_clock(known, np.ones(4, bool)).advance(known.take([-1] * 4), np.arange(1, 5))
    assert list(ahead.shown().strftime("%m-%d")) == ["01-15", "01-30", "02-15", "02-28"]


def test_two_gaps_far_from_their_middle_take_the_shorter():
    hours = ["01 08:00", "01 12:00", "02 08:00", "02 12:00", "03 08:00"]
    known = times_of({"time": [f"2024-01-{hour}" for hour in hours]})
    assert str(infer_clock(known, np.ones(4, bool))) == "every 4 hours"


@pytest.mark.parametrize(("days", "moved"), [(3, 0.02), (5, 0.1), (7, 0.4)])
def test_rows_that_are_a_day_off_do_not_make_the_step_a_day(days, moved):
    off = np.random.default_rng(0).choice([-1, 0, 1], 200, p=[moved / 2, 1 - moved, moved / 2])
    known = times_of({"time": DAYS[0] + pd.to_timedelta(days * np.arange(200) + off, "D")})
    assert infer_clock(known, np.ones(199, bool)).step == days


@pytest.mark.parametrize("form", ["{}-Oct", "10月{}日", "4Q{:02}", "H{}"])
def test_a_day_without_its_year_is_not_passed_over_but_an_id_is(form):
    table = read_table(pd.DataFrame({"when": map(form.format, range(1, 20)), "y": 0.5}))
    with nullcontext() if form[0] == "H" else pytest.raises(UserError, match="seems to hold times"):
        assert find_time_columns(table, ["when"]) == ()


@pytest.mark.parametrize("form", ["%b-%d", "%B %d"])
def test_days_without_a_year_are_not_taken_for_months(form):
    days = pd.date_range("2024-01-01", periods=366).strftime(form)
    with pytest.raises(UserError, match="seems to hold times"):
        find_time_columns(read_table(pd.DataFrame({"when": days, "y": 0.5})), ["when"])
