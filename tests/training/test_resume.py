"""Real processes: stopped, killed, and on other numbers of devices."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import seqjax
from seqjax.runs import folder
from seqjax.tasks.table import TASKS
from seqjax.training import checkpoints, history, memory
from seqjax.training.checkpoints import best_weights

pytestmark = pytest.mark.usefixtures("without_plots")


def weights(run):
    return np.concatenate([np.ravel(leaf) for leaf in best_weights(run).values()])


def stop_in_training(process, file, number):
    before = file.read_text() if file.exists() else ""
    deadline = time.monotonic() + 120
    while not file.exists() or file.read_text() == before:
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.005)
    process.send_signal(number)
    return process.communicate()[1]


def test_a_stopped_and_then_killed_run_ends_as_an_unbroken_one(
    launch, cli, weather_csv, tiny, tmp_path
):
    flags = tiny | {"data": weather_csv, "epochs": 80, "patience": 0, "dropout": 0.2}
    flags |= {"schedule": "plateau", "recurrent_dropout": 0.2}
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    assert cli("forecast", out=unbroken, **flags)[0] == 0

    process = launch("forecast", out=broken, **flags)
    assert f"seqjax resume {broken}" in stop_in_training(
        process, broken / "history.csv", signal.SIGINT
    )
    assert process.returncode == 130
    stop_in_training(launch("resume", broken), broken / "history.csv", signal.SIGKILL)
    assert not (broken / "metrics.json").exists()
    assert cli("resume", broken)[0] == 0

    np.testing.assert_array_equal(weights(broken), weights(unbroken))
    timeless = [
        [r.rpartition(",")[0] for r in (p / "history.csv").read_text().split()]
        for p in (broken, unbroken)
    ]
    assert timeless[0] == timeless[1]


def test_three_devices_give_the_weights_of_two(launch, weather_csv, tiny, tmp_path):
    flags = tiny | {"data": weather_csv, "dropout": 0.2, "recurrent_dropout": 0.2}
    three = launch(
        "forecast", out="three", env={"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}, **flags
    )
    seqjax.train("forecast", out="here", **flags)
    assert "Running on 3 x cpu" in three.communicate()[1]
    np.testing.assert_allclose(weights(tmp_path / "three"), weights(tmp_path / "here"), atol=2e-5)


def test_a_folder_is_never_replaced_by_accident(cli, weather, weather_csv, tiny, tmp_path):
    flags = tiny | {"data": weather_csv, "out": "run"}
    assert cli("forecast", **flags)[0] == 0
    (tmp_path / "run/mine.txt").write_text("my notes")
    assert "already finished" in cli("forecast", **flags)[2]
    assert "--epochs was 2" in cli("forecast", **flags | {"epochs": 3})[2]
    assert cli("forecast", "--overwrite", **flags | {"target": "absent"})[0] == 2
    assert seqjax.load("run").finished
    weather[:-1].to_csv(weather_csv, index=False)
    assert "other data" in cli("forecast", **flags)[2]
    with folder.locked(tmp_path / "run"):
        assert "Another process" in cli("forecast", "--overwrite", **flags)[2]
    assert cli("forecast", "--overwrite", **flags)[0] == 0
    assert (tmp_path / "run/mine.txt").read_text() == "my notes"


def test_a_folder_of_another_program_is_left_alone(cli, weather_csv, tiny, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    status, _, notes = cli("forecast", "--overwrite", data=weather_csv, out=".", **tiny)
    assert (status, (tmp_path / "config.json").read_text()) == (2, "{}")
    assert "is not a run" in notes


@pytest.mark.parametrize("refit", [False, True])
def test_a_damaged_checkpoint_is_named(weather, tiny, tmp_path, refit):
    seqjax.train("forecast", data=weather, out="run", **tiny | {"refit": refit})
    for file in (tmp_path / "run" / ("refit" * refit) / "checkpoints").rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(seqjax.UserError, match="checkpoint .* is missing or damaged"):
        seqjax.load("run").predict(weather)


def test_training_goes_on_from_the_spare_checkpoint(weather, tiny, monkeypatch, tmp_path):
    flags = tiny | {"data": weather, "epochs": 4}
    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(history, "log_epoch", lambda *_: signal.raise_signal(signal.SIGINT))
            seqjax.train("forecast", out="run", **flags)
    for file in max((tmp_path / "run/checkpoints").iterdir()).rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    resumed, unbroken = (
        seqjax.train("forecast", out="run", **flags),
        seqjax.train("forecast", **flags),
    )
    np.testing.assert_array_equal(weights(resumed.path), weights(unbroken.path))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="It shrinks the memory of the host.")
@pytest.mark.parametrize("task", TASKS)
def test_settings_that_cannot_fit_are_refused(task, weather, reviews, numbers, tagged, monkeypatch):
    monkeypatch.setattr(memory, "_host_memory", lambda: 10**6)
    data = {"forecast": weather, "translate": numbers, "tag": tagged}.get(task, reviews)
    large = {"dimension": 4096} if task == "word2vec" else {"hidden": 16_384}
    large |= {"target": "temp"} if task == "forecast" else {}
    with pytest.raises(seqjax.UserError, match="GB of memory"):
        seqjax.train(task, data=data, **large)


def test_overwriting_removes_the_old_tasks_files_and_no_others(weather, tiny, reviews, tmp_path):
    flags = {"out": "run", "overwrite": True}
    seqjax.train("forecast", data=weather, **tiny, **flags)
    (tmp_path / "run/labels.json").write_text("mine")
    with pytest.raises(seqjax.UserError, match="labels.json, which no run wrote"):
        seqjax.train("sentiment", data=reviews, model="majority", **flags)
    (tmp_path / "run/labels.json").unlink()
    seqjax.train("sentiment", data=reviews, model="majority", **flags)
    assert not (tmp_path / "run/forecast.csv").exists()


def test_no_output_replaces_an_input_or_a_runs_records(cli, weather_csv, tiny, monkeypatch):
    monkeypatch.setenv("HOME", str(weather_csv.parent))
    run = seqjax.train("forecast", data=weather_csv, out="~/run", time=None, seed=None, **tiny)
    assert seqjax.load("~/run").metrics == run.metrics
    for out in ("weather.csv", "~/run/metrics.json"):
        assert "would replace" in cli("evaluate", "run", data="~/weather.csv", out=out)[2]
    (run.path / "metrics.json").write_text("{")
    assert "damaged" in cli("report", "run")[2]


def test_overwriting_does_not_remove_the_new_runs_input(weather, tiny):
    run = seqjax.train("forecast", data=weather, out="run", **tiny)
    with pytest.raises(seqjax.UserError, match="--data is in the run that would be replaced"):
        seqjax.train("lm", data="run/report.html", out="run", overwrite=True)
    assert run.finished


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def test_a_changed_file_is_never_used(reviews, tmp_path):
    run = seqjax.train("sentiment", data=reviews, tokenizer="subwords", epochs=1, out="run")
    expected = run.predict(["dull"])
    flip_a_bit(max(tmp_path.glob("run/checkpoints/0*/**/d/*"), key=lambda f: f.stat().st_size))
    assert seqjax.load("run").predict(["dull"]).equals(expected)
    flip_a_bit(tmp_path / "run/features/tokens/subwords.model")
    with pytest.raises(seqjax.UserError, match="subwords.model has changed"):
        seqjax.load("run").predict(["dull"])


def test_resuming_a_finished_run_checks_the_data_and_claims_nothing(cli, weather, weather_csv):
    assert cli("forecast", data=weather_csv, target="temp", model="ridge", out="run")[0] == 0
    status, _, notes = cli("resume", "run")
    assert status == 0 and "already finished" in notes and "Wrote" not in notes
    weather[1:].to_csv(weather_csv, index=False)
    for status, _, notes in (cli("resume", "run"), cli("resume", "run", data=weather_csv)):
        assert status == 2 and "trained on other data" in notes


def test_threads_save_at_the_same_time(tmp_path):
    def save_and_read(number):
        values = {"w": np.full(3, number)}
        (tmp_path / f"{number}/checkpoints").mkdir(parents=True)
        snapshot = checkpoints.Snapshot(values, values, checkpoints.Progress(best_epoch=1))
        checkpoints.save(tmp_path / f"{number}/checkpoints", snapshot)
        return best_weights(tmp_path / str(number))["w"][0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(save_and_read, range(40))) == list(range(40))
