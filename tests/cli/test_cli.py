import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data=wether.csv", "There is no file wether.csv. Did you mean weather.csv?"),
        ("--target=tmp", "no column tmp (--target). Did you mean temp?"),
        ("--target=time", "must hold numbers"),
        ("--target=", "with --target: temp, wind"),
        ("--model=lstn", "Did you mean lstm?"),
        ("--model=absent.py:cell", "there is no file absent.py"),
        ("--optimizer=tiger", "choose one of sgd, momentum, rmsprop, adam, adamw"),
        ("--hiden=3", "Did you mean --hidden?"),
        ("--hidden=many", "expected a whole number"),
        ("--dropout=1", "must be below 1"),
        ("--learning_rate=nan", "expected a number"),
        (
            "--lookback=350 --horizon=4",
            "too short: with --split=0.7,0.15,0.15 its training part has 210 rows",
        ),
        ("--horizon=50 --nopadding", "its validation part has 45 rows"),
        ("--split=70,15,15", "For percentages"),
        ("--strategy=seq2seq --bidirectional", "--bidirectional would read the steps"),
        ("--strategy=seq2seq --relative", "--relative would read the steps"),
        ("--strategy=encoder_decoder --model=cnn", "needs a recurrent cell"),
        ("--teacher_forcing=0.5", "--teacher_forcing has no effect with --strategy=direct"),
        ("--optimizer=sgd --beta1=0.5", "--beta1 has no effect with --optimizer=sgd"),
        ("--future=temp", "temp cannot be both --target and --future"),
        ("--flagfile=absent.flags", "absent.flags"),
        ("weather.csv", "--data=FILE"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(cli, weather_csv, tmp_path, flags, message):
    status, output, notes = cli("forecast", "--data=weather.csv", "--target=temp", *flags.split())
    assert (status, output, notes.count("\n")) == (2, "", 1)
    assert message in notes
    assert not (tmp_path / "runs").exists()


def test_a_recipe_can_be_tried_with_another_model(cli, weather_csv, tmp_path):
    (tmp_path / "recipe.flags").write_text(
        "# A recipe\n--model=lstm\n--hidden=9\n--horizon=2\n--nocalendar\n"
    )
    status, output, notes = cli(
        "forecast",
        "--flagfile",
        "recipe.flags",
        data=weather_csv,
        target="temp",
        model="last_value",
        out="run",
    )
    settings = json.loads((tmp_path / "run/config.json").read_text())["settings"]
    assert (status, settings["model"], settings["horizon"]) == (0, "last_value", 2)
    assert "Dropped --hidden of the flag file: it has no effect with --model=last_value." in notes
    assert "beats last_value on validation data. To use it, give --model=" in output


def test_help_and_flag_errors_do_not_import_jax():
    code = (
        "import sys; from seqjax.cli.main import run\n"
        "for line in ['--help', 'forecast --help', 'ablate -h', 'forecast --epochs=0']:\n"
        "    run(line.split())\n"
        "assert not {'jax', 'numpy', 'pandas'} & set(sys.modules)"
    )
    shown = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert all(
        text in shown
        for text in ["Windows:", "--[no]bidirectional", "seq2seq: one network", "--vary"]
    )
    assert "logtostderr" not in shown


def test_the_embedded_weather_is_the_default(cli, tmp_path):
    assert cli("forecast", model="seasonal_naive", out="run")[0] == 0
    header, first, *rest = (tmp_path / "run/forecast.csv").read_text().splitlines()
    assert (header, first[:19], len(rest)) == ("time,TEMP", "2015-01-01 00:00:00", 23)


def test_predict_does_not_write_over_its_data(cli, weather_csv):
    before = weather_csv.read_text()
    assert (
        "would replace the input" in cli("predict", "run", data=weather_csv, out="weather.csv")[2]
    )
    assert weather_csv.read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict run --horizon=30", "train a new one"),
        ("predict run hello", "its input by --data or --prompt"),
        ("predict run --data=a.csv --out=b.parquet", "text, JSON or .xlsx, not .parquet"),
        ("resume study", "is an ablation"),
    ],
)
def test_a_newcomers_mistakes_say_what_to_do(cli, tmp_path, arguments, message):
    (tmp_path / "study/arm/seed0").mkdir(parents=True)
    status, _, notes = cli(*arguments.split())
    assert status == 2 and message in notes


def test_a_flag_file_in_another_encoding_is_explained(cli):
    Path("f").write_bytes("--target=ยอดขาย".encode("cp874"))
    assert "not UTF-8" in cli("forecast", flagfile="f")[2]
