import functools
import html
import re
import shlex
import shutil
import signal
import time
from pathlib import Path

import fsspec
import loky
import pandas as pd
import pytest

import seqjax
from seqjax.tasks.forecast import task

pytestmark = pytest.mark.usefixtures("without_plots")
INDRNN = Path(__file__).parents[2] / "experiments/cells/indrnn.py"


@pytest.fixture
def ablate(cli, weather_csv, tiny):
    def run(line, **flags):
        base = tiny | {"data": weather_csv, "out": "study", "workers": 1, "seeds": 2}
        return cli("ablate", "forecast", *shlex.split(line), **base | flags)

    return run


def test_a_dry_run_lists_the_possible_arms_and_reads_once(ablate, tmp_path, monkeypatch):
    reads, read = [], task.read
    monkeypatch.setattr(
        task, "read", lambda *given, **named: reads.append(given) or read(*given, **named)
    )
    status, output, notes = ablate(
        "--dry_run --arm=both:--bidirectional --arm=plain:'--features=none --optimizer=sgd' "
        "--vary=strategy=seq2seq,encoder_decoder --vary=teacher_forcing=0,1"
    )
    assert (status, len(reads), (tmp_path / "study").exists()) == (0, 1, False)
    assert output.splitlines() == [
        "both strategy=encoder_decoder teacher_forcing=0",
        "both strategy=encoder_decoder teacher_forcing=1",
        "plain strategy=seq2seq teacher_forcing=0",
        "plain strategy=encoder_decoder teacher_forcing=0",
        "plain strategy=encoder_decoder teacher_forcing=1",
    ]
    assert "Skipped both strategy=seq2seq teacher_forcing=0: --strategy=seq2seq forecasts" in notes
    assert (
        "same as plain strategy=seq2seq teacher_forcing=0. --teacher_forcing has no effect" in notes
    )


def test_one_change_at_a_time_from_a_flag_file(ablate, tmp_path):
    (tmp_path / "study.flags").write_text(
        "--one_at_a_time\n--vary=layers=1,2\n--arm=a:'--log --dropout=0.1'\n"
    )
    output = ablate("--dry_run --flagfile=study.flags --vary=model=lstm")[1]
    assert output.splitlines() == ["a", "a layers=2", "a model=lstm"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--vary=hiden=1,2", "Did you mean hidden?"),
        ("--vary=dropout=0.1,x", "expected a number"),
        ("--vary=seed=1,2", "Use --seeds"),
        ("--vary=model", "needs a list of values"),
        ("--nocalendar=true", "does not take an argument"),
        ("--arm=--log", "--arm=NAME:"),
        ("--vary=model=gru,lstm --teacher_forcing=1", "no effect in any arm"),
    ],
)
def test_a_mistake_stops_everything(ablate, tmp_path, line, message):
    status, _, notes = ablate(line)
    assert (status, (tmp_path / "study").exists()) == (2, False)
    assert message in notes


def test_only_what_is_missing_is_trained(ablate, cli, weather, weather_csv, tmp_path):
    line = "--optimizer=sgd --clip_norm=0 --loss=mse --vary=learning_rate=0.1,1e-6,1e20"
    _, output, notes = ablate(line)
    assert "6 to train" in notes
    assert re.search(
        r"=0.1 .* best\n.*=1e-6 .*\n.*=1e20 +diverged in 2 of 2 seeds\nlast_value", output
    )
    assert pd.read_csv("study/results.csv").status.tolist() == ["ok"] * 4 + ["diverged"] * 2
    assert "diverged in 2 of 2 seeds" in cli("report", "study")[1]

    page = (tmp_path / "study/report.html").read_text()
    command = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))
    assert "0 to train" in cli(*command[1:], out="study")[2]
    assert ablate(line.replace("0.1,1e-6,", ""))[0] == 1
    assert "1 to train" in ablate(line.replace(",1e-6,1e20", ""), seeds=3)[2]
    weather[1:].to_csv(weather_csv, index=False)
    assert "1 to train" in ablate(line.replace(",1e-6,1e20", ""), seeds=1)[2]


def test_unlike_arms_are_ranked_apart_and_single_at_the_last_step(weather):
    arms = {"ridge": {"model": "ridge"}, "single": {"model": "last_value", "strategy": "single"}}
    weather = weather.drop(280)
    arms["longer"] = {"model": "ridge", "horizon": 6}
    results = seqjax.ablate(
        "forecast", data=weather, target="temp", horizon=4, arms=arms, seeds=1, workers=1
    )
    first, second = str(results).split("\n\n")
    at_last_step = results.arms[0].runs[0].metrics["valid"]["mae_by_step"][-1]
    assert re.search(
        rf"Group 1 of 2.*valid last_step_mae.*\nridge +{at_last_step:.4f}.*\nsingle", first, re.S
    )
    assert re.search(r"Group 2 of 2.*valid mae.*\nlonger", second, re.S)


def test_workers_give_the_numbers_of_single_runs_even_after_a_kill(
    launch, cli, weather_csv, tiny, tmp_path
):
    flags = tiny | {"data": weather_csv}
    command = (
        "ablate",
        "forecast",
        "--vary=learning_rate=0.01,0.02",
        "--seeds=2",
        "--workers=2",
        "--out=study",
    )
    process, deadline = launch(*command, **flags), time.monotonic() + 120
    while not list(tmp_path.glob("study/*/*/history.csv")):
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert cli(*command, **flags)[0] == 0
    row = pd.read_csv("study/results.csv").set_index(["learning_rate", "seed"]).loc[0.02, 1]
    single = seqjax.train("forecast", learning_rate=0.02, seed=1, **flags)
    assert row.test_mae == pytest.approx(single.metrics["test"]["mae"], rel=1e-4)


def test_sigterm_saves_the_runs_of_all_workers(launch, weather_csv, tiny):
    flags = tiny | {"data": weather_csv, "epochs": 10**5, "patience": 0, "seeds": 2, "workers": 2}
    process, deadline = launch("ablate", "forecast", out="study", **flags), time.monotonic() + 120
    while len(histories := list(Path().glob("study/*/*/history.csv"))) < 2:
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.05)
    process.terminate()
    assert process.wait(20) == 143 and "Carry on with" in process.stderr.read()
    assert all(list(history.parent.glob("checkpoints/0*")) for history in histories)


def test_a_worker_that_is_replaced_still_has_the_data(weather, monkeypatch):
    # Workers that leave when idle stand in for those that loky retires for their size.
    monkeypatch.setattr(
        loky, "ProcessPoolExecutor", functools.partial(loky.ProcessPoolExecutor, timeout=1e-4)
    )
    results = seqjax.ablate("forecast", data=weather, target="temp", model="ridge", workers=2)
    assert results.frame.status.tolist() == ["ok"] * 3


def test_report_groups_any_runs_by_what_differs(cli, weather, tiny):
    for seed in (0, 1):
        for rate in (0.01, 0.0101):
            seqjax.train("forecast", data=weather, learning_rate=rate, seed=seed, **tiny)
    status, output, _ = cli("report", "runs", out="page")
    assert status == 0
    assert re.search(r"learning_rate=0.0101 .* best\nlearning_rate=0.01 .* not resolved", output)


def test_a_users_own_cell_is_checked_trained_and_known_by_its_content(
    ablate, cli, weather_csv, tmp_path
):
    shutil.copy(INDRNN, "mine.py")
    seqjax.check_cell(seqjax.find_cell("mine.py:indrnn"))
    status, _, notes = ablate("--vary=model=mine.py:indrnn,gru", seeds=1)
    assert status == 0 and "also differ" not in notes
    (run,) = tmp_path.glob("study/*mine*/seed0")
    assert "Name it again" in cli("predict", run, data=weather_csv)[2]
    forecast = cli("predict", run, data=weather_csv, model="mine.py:indrnn")[1]
    assert forecast == (run / "forecast.csv").read_text()
    (tmp_path / "mine.py").write_text(INDRNN.read_text() + "# changed\n")
    assert "is not the" in cli("predict", run, data=weather_csv, model="mine.py:indrnn")[2]
    assert "1 to train" in ablate("--model=mine.py:indrnn", seeds=1)[2]


def test_results_replace_only_earlier_results(ablate, cli, tmp_path):
    assert ablate("", seeds=1)[0] == 0
    assert cli("report", "study", out="study")[0] == 0
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/results.tex").write_text("mine")
    for status, _, notes in (cli("report", "study", out="paper"), ablate("", out="paper")):
        assert status == 2 and "results.tex, which would be lost" in notes
    assert (tmp_path / "paper/results.tex").read_text() == "mine"
    assert len(seqjax.compare(str(tmp_path / "study"), out="memory://page").frame) == 1
    assert fsspec.filesystem("memory").exists("page/results.csv")


def test_an_empty_value_is_an_arm_and_dropped_flags_are_named(ablate):
    _, output, notes = ablate("--dry_run --vary=future=,wind --arm=a:'--momentum=0.5 --hidden=4'")
    assert output.splitlines() == ["a future=", "a future=wind"]
    assert "Dropped --momentum of a" in notes and "Dropped --hidden=8: every arm" in notes


def test_a_run_made_with_another_default_is_not_taken_for_the_arms(ablate, tmp_path):
    ablate("", seeds=1)
    (record,) = tmp_path.glob("study/*/seed0/config.json")
    record.write_text(record.read_text().replace('"sampling_rate": 1', '"sampling_rate": 2'))
    status, _, notes = ablate("", seeds=1)
    assert status == 2 and "--sampling_rate was 2" in notes


def test_a_stopped_ablation_names_the_folder_to_carry_on_in(ablate, monkeypatch):
    monkeypatch.setattr(task, "train", lambda *_: signal.raise_signal(signal.SIGINT))
    status, _, notes = ablate("", out="")
    assert status == 130 and "same command and --out=runs/ablate-forecast-" in notes


def test_a_table_says_what_all_its_runs_say_of_their_scores(topics):
    flags = {"data": topics, "epochs": 1, "dimension": 4, "seeds": 1, "workers": 1}
    assert "loss is on the training text" in str(seqjax.ablate("word2vec", held_out=0, **flags))
    assert "loss is on the training text" not in str(seqjax.ablate("word2vec", **flags))


def test_report_names_the_setting_that_was_given_not_one_that_follows(cli, weather):
    for future in ("", "wind"):
        seqjax.train("forecast", data=weather, target="temp", model="ridge", future=future)
    _, output, notes = cli("report", "runs", out="page")
    assert "future=wind" in output and "also differ in features" in notes
