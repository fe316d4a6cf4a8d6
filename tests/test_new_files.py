"""A file given to a run is read in its own right, and checked against what the run knows."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import seqjax

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def classifier(reviews):
    thai = reviews.assign(review=reviews.review.str.replace("great", "ดีมาก"))
    thai.to_csv("train.csv", index=False, encoding="cp874")
    return seqjax.train("sentiment", data="train.csv", encoding="cp874", model="linear", out="run")


@pytest.fixture
def daily():
    values = np.random.default_rng(0).normal(5, 0.3, 300)
    return pd.DataFrame({"day": pd.date_range("2021", periods=300), "y": values})


def test_the_encoding_is_not_the_training_files(classifier, launch, cli):
    printed = launch("predict", "run", stdin=True).communicate("ดีมาก\n")[0]
    assert pd.read_csv(io.StringIO(printed)).good[0] == classifier.predict(["ดีมาก"]).good[0] > 0.9
    assert "--encoding" in cli("predict", "run", data="train.csv")[2]


@pytest.mark.parametrize("form", [{}, {"sep": ";"}, {"sep": ";", "decimal": ","}, {"decimal": ","}])
def test_the_decimal_mark_is_not_the_training_files(daily, form):
    daily.to_csv("train.csv", index=False, sep=";", decimal=",", float_format="%.3f")
    daily.to_csv("new.csv", index=False, float_format="%.3f", **form)
    run = seqjax.train("forecast", data="train.csv", decimal="comma", model="last_value")
    assert run.predict("new.csv").y[0] == pytest.approx(daily.y.iloc[-1], abs=1e-3)


def test_what_a_run_cannot_judge_is_flagged(daily, classifier, capsys):
    frame = daily.assign(sky=["sun", "rain"] * 150)
    run = seqjax.train("forecast", data=frame, target="y", model="ridge")
    run.predict(frame), classifier.predict(["so dull"])
    assert "Warning" not in capsys.readouterr().err
    run.predict(frame.assign(y=frame.y * 100, sky="snow")), classifier.predict(["dull", "很好!"])
    notes = capsys.readouterr().err
    assert "y lies wholly outside" in notes and "sky has only categories" in notes
    assert "1 text with no token that the run knows: number 2" in notes


def test_kept_columns_match_results_to_rows_and_open_in_a_spreadsheet(classifier, cli):
    Path("new.csv").write_text("id,review,label\n007,ดีมาก,?\n,,\n1.10,=dull,?\n", encoding="utf-8")
    assert cli("predict", "run", data="new.csv", keep="id,review,label", out="out.xlsx")[0] == 0
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows(max_col=4)
    assert [cell.value for cell in header] == ["id", "review", "label (input)", "label"]
    assert [[cell.value for cell in row] for row in rows] == [
        ["007", "ดีมาก", "?", "good"],
        ["1.10", "=dull", "?", "bad"],
    ]
    assert rows[1][1].data_type == "s"


def test_a_forecast_keeps_what_holds_for_a_series(daily):
    frame = pd.concat([daily.assign(id=n, town=f"T{n}") for n in (1, 2)])
    run = seqjax.train(
        "forecast", data=frame, series="id", target="y", model="last_value", horizon=2
    )
    assert run.predict(frame, keep="town").town.tolist() == ["T1", "T1", "T2", "T2"]


def test_results_go_through_a_link_and_into_a_pipe(classifier, cli):
    Path("new.txt").write_text("dull\n")
    Path("link.csv").symlink_to("real.csv")
    os.mkfifo("pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    assert [cli("predict", "run", data="new.txt", out=out)[0] for out in ("link.csv", "pipe")] == [
        0,
        0,
    ]
    reader.join(10)
    assert Path("link.csv").is_symlink() and piped == [Path("real.csv").read_text()]


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.round(1),
        lambda frame: frame[37:],
        lambda frame: frame[200:].round(2),
        lambda frame: pd.concat([frame[:5] + 9, frame]),
    ],
)
def test_training_rows_are_known_when_rounded_or_shifted(daily, change):
    run = seqjax.train("forecast", data=daily[["y"]], model="ridge")
    assert run.evaluate(change(daily[["y"]]))["windows"] == run.metrics["test"]["windows"]
    other = pd.DataFrame({"y": np.random.default_rng(1).normal(5, 0.3, 300).round(1)})
    assert run.evaluate(other)["windows"] > 200
