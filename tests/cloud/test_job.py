import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

import seqjax
from seqjax.cloud import job

TPU = "--tpu=pod", "--zone=z"
ODD = """it's "odd" $HOME; `x`"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    folder = tmp_path / "stand-in"
    folder.mkdir()
    # Through a shell, because the path after #! can hold no space.
    command = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py"))])
    for name in ("gcloud", "uv"):
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$0" "$@"\n')
        (folder / name).chmod(0o755)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("STAND_IN", str(folder))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def test_without_the_stand_in_no_gcloud_is_found(cli):
    assert not shutil.which("gcloud")
    assert "needs gcloud" in cli(*TPU, "forecast")[2]


def test_a_gcloud_that_cannot_start_is_not_passed_over(cli, calls, tmp_path, monkeypatch):
    Path("gcloud").write_text("#!/no such/python")
    Path("gcloud").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert cli(*TPU, "forecast")[0] == 1 and not Path("stand-in/calls").exists()


def test_a_job_outlives_its_connection_and_comes_back(launch, calls, reviews, tmp_path):
    reviews.rename(columns={"stars": ODD}).to_csv(tmp_path / f"{ODD}.csv", index=False)
    Path("my.flags").write_text(f"--data={tmp_path / ODD}.csv\n--pooling=max\n--epochs=2\n")
    command = *TPU, "sentiment", "--flagfile=my.flags", f"--label={ODD}", f"--out=runs/{ODD}"
    dropped = launch(*command, env={"DROP": "yes"})
    assert dropped.wait(60) == 1 and "same command" in dropped.stderr.read()
    again = launch(*command)
    notes = again.communicate(timeout=120)[1]
    assert again.returncode == 0 and "Attaching" in notes and "on 2 hosts" in notes, notes
    assert sum(" start " in " ".join(call) for call in calls()) == 1
    run = seqjax.load(f"runs/{ODD}")
    assert run.config.label == ODD and run.predict(["great"]).label[0] == "good"


def test_a_users_task_goes_with_the_modules_that_it_imports(launch, calls):
    shutil.copy(Path(__file__).parents[2] / "experiments/tasks/adding.py", "parts.py")
    Path("mine.py").write_text("import optax\nfrom parts import task\nready = optax.yogi(0.01)")
    flags = {"optimizer": "mine.py:ready", "length": 4, "hidden": 4, "epochs": 1, "out": "run"}
    flags |= {"model": "rnn", "steps_per_epoch": 2}
    process = launch(*TPU, "mine.py:task", **flags)
    notes = process.communicate(timeout=120)[1]
    assert process.returncode == 0, notes
    run = seqjax.load("run", task="mine.py:task")
    assert run.evaluate() == pytest.approx(run.metrics["test"], rel=1e-4)


def test_a_dry_run_prints_the_commands_and_moves_the_files_of_every_arm(cli, calls):
    for name in ("a.csv", "v 1.txt"):
        Path(name).touch()
    Path("cell.py").write_text("import seqjax\nmine = seqjax.find_cell('gru')")
    arms = f"--vary=vectors={Path('v 1.txt').absolute()}", "--arm=own:--model=cell.py:mine"
    status, output, _ = cli(*TPU, "--dry_run", "ablate", "sentiment", *arms, data="a.csv")
    commands = [shlex.split(line) for line in output.splitlines()]
    assert status == 0 and {words[4] for words in commands} == {"describe", "ssh", "scp"}
    (start,) = (shlex.split(word) for words in commands for word in words if " start " in word)
    moved = {"--vary=vectors=inputs/0/v 1.txt", "--data=inputs/0/a.csv", "--device=tpu"}
    assert moved <= set(start) and re.search(r"own:--model=inputs/code-\w+/cell.py:mine", output)
    assert not Path("stand-in/calls").exists()


@pytest.mark.parametrize(
    ("flag", "track"), [("--internal-ip", "compute"), ("--tunnel-through-iap", "alpha")]
)
def test_a_tpu_without_a_public_address_is_reached(cli, flag, track):
    describe, *others = map(shlex.split, cli(*TPU, flag, "--dry_run", "forecast")[1].splitlines())
    assert flag not in describe and others and all(c[1] == track and flag in c for c in others)


def test_attaching_is_not_advised_for_a_job_that_never_started(cli, calls):
    Path("stand-in/gcloud").write_text("#!/bin/sh\nexit 1")
    status, _, notes = cli(*TPU, "forecast")
    assert status == 1 and "describe failed" in notes and "attach" not in notes


def test_uv_is_installed_where_pip_refuses_the_systems_folders(tmp_path):
    for name in ("job/new-code", "job/run", "bin"):
        Path(name).mkdir(parents=True)
    shutil.copy(Path(seqjax.__file__).parent / "cloud/worker.sh", "job")
    for tool in ("dirname", "flock", "mkdir", "rm", "cp", "ln"):
        Path("bin", tool).symlink_to(shutil.which(tool))
    scripts = {
        "bin/python3": '[ "$5" = --target ] && mkdir -p "$6/bin" && ln -s /bin/true "$6/bin/uv"',
        "job/new-code/launch.sh": "uv",
    }
    for name, text in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    env = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
    assert (
        subprocess.run([shutil.which("bash"), "job/worker.sh", "install"], env=env).returncode == 0
    )


def test_a_mistake_is_found_before_anything_is_sent(cli, calls):
    assert "no file gone.csv" in cli(*TPU, "sentiment", data="gone.csv")[2]
    assert "at least 1" in cli(*TPU, "forecast", hidden=0)[2]
    assert "a whole number" in cli(*TPU, "ablate", "forecast", vary="hidden=8,x")[2]
    assert not Path("stand-in/calls").exists()


@pytest.mark.parametrize("clash", [False, True])
def test_coming_back_undoes_nothing_that_was_done_here(tmp_path, clash):
    def write(folder, **files):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            Path(folder, name).write_text(text)

    write("out", notes="old", stale="old", scores="old")
    write("there", **{"sent.json": json.dumps(job._digests(Path("out")))})
    write("there/run", notes="old", scores="new")
    write("out", notes="edited", **{"scores": "mine"} if clash else {})
    shutil.make_archive("scratch/run", "gztar", "there")
    job._bring_back(Path("scratch"), Path("out"))
    found = {file.name: file.read_text() for file in Path("out").iterdir()}
    assert found == {"notes": "edited"} | (
        {"stale": "old", "scores": "mine"} if clash else {"scores": "new"}
    )
    assert [f.read_text() for f in tmp_path.glob("out-from-tpu-*/scores")] == ["new"] * clash


def test_a_second_job_does_not_replace_the_code_of_one_that_is_running(tmp_path):
    for name in ("first", "second", "code/seqjax"):
        (tmp_path / name).mkdir(parents=True)
    shutil.copy(Path(seqjax.__file__).parent / "cloud/worker.sh", "second")
    with filelock.FileLock("first/running.lock"):
        ended = subprocess.run(["bash", "second/worker.sh", "install"], capture_output=True)
    assert b"Another job" in ended.stderr and (tmp_path / "code/seqjax").exists()
