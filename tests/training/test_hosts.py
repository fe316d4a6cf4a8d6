"""Two real processes on loopback. Their coordinator is always named: nothing is detected."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import jax
import pandas as pd
import pytest

import seqjax
from seqjax.training import hosts
from seqjax.training.config import MachineConfig

ONE_CPU = {"JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu"}


@pytest.fixture
def two_hosts(launch):
    def start(*arguments, second=(), **flags):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            flags |= {"coordinator": f"127.0.0.1:{free.getsockname()[1]}", "hosts": 2}
        each = flags, flags | dict(second)
        return [launch(*arguments, env=ONE_CPU, host=host, **each[host]) for host in (0, 1)]

    return start


@pytest.mark.parametrize(
    ("flags", "env", "setting", "expected"),
    [
        ({"coordinator": "node0:1", "hosts": 2, "host": 0}, {}, "coordinator_bind_address", None),
        ({}, {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, "local_device_ids", []),
        ({}, {"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2"}, "local_device_ids", None),
        ({}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "local_device_ids", []),
        ({}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, "local_device_ids", None),
    ],
)
def test_what_jax_is_told_of_a_cluster(monkeypatch, flags, env, setting, expected):
    told = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: told.update(given))
    monkeypatch.setattr(os, "environ", os.environ | env)
    hosts.join(MachineConfig(**flags))
    assert told and told.get(setting) == expected


def wait_for_an_epoch(out, after=0):
    deadline, history = time.monotonic() + 90, Path(out, "history.csv")
    while not history.exists() or len(history.read_text().splitlines()) <= after + 1:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_two_hosts_stopped_and_killed_end_as_one_process_does(two_hosts, weather_csv, tiny):
    flags = tiny | {"data": weather_csv, "epochs": 60, "patience": 0, "learning_rate": 1e-3}
    leader, other = two_hosts("forecast", out="run", **flags)
    wait_for_an_epoch("run")
    other.send_signal(signal.SIGTERM)
    assert leader.wait(20) == other.wait(20) == 128 + signal.SIGTERM

    done = len(pd.read_csv("run/history.csv"))
    impatient = "from seqjax.training import hosts; hosts._HEARTBEAT_SECONDS = 6"
    leader, other = two_hosts("forecast", out="run", first=impatient, **flags)
    wait_for_an_epoch("run", after=done)
    other.kill()
    alone = seqjax.train("forecast", **flags)  # While the leader waits for a heartbeat.
    assert leader.wait(60) != 0 and not Path("run/metrics.json").exists()

    leader, other = two_hosts("forecast", out="run", second={"out": "unused"}, **flags)
    assert leader.wait(90) == other.wait(20) == 0
    assert "ridge" in leader.stdout.read() and "ridge" not in other.stdout.read()
    assert "Running" not in other.stderr.read() and not Path("unused").exists()
    run = seqjax.load("run")
    assert run.record["devices"]["hosts"] == 2
    assert run.metrics["test"]["mae"] == pytest.approx(alone.metrics["test"]["mae"], rel=1e-3)


def test_a_mistake_on_one_host_stops_both(two_hosts, weather_csv, tiny):
    leader, other = two_hosts("forecast", data=weather_csv, second={"data": "gone.csv"}, **tiny)
    assert leader.wait(60) == other.wait(20) == 2
    assert "On host 1: There is no file gone.csv" in leader.stderr.read()


def test_an_ablation_is_shared_and_ends_up_with_the_leader(two_hosts, reviews):
    reviews.to_csv("a.csv", index=False)
    flags = {"data": "a.csv", "vary": "ngrams=1,2", "seeds": 2, "epochs": 2, "workers": 1}
    flags |= {"tune": "learning_rate=0.001..0.1", "trials": 3}
    leader, other = two_hosts("ablate", "sentiment", out="study", **flags)
    assert leader.wait(120) == other.wait(20) == 0
    assert list(pd.read_csv("study/results.csv").status) == ["ok"] * 4
    assert len(pd.read_csv("study/trials.csv")) == 6
    for record in Path("study").glob("*/seed*/config.json"):
        assert json.loads(record.read_text())["devices"]["count"] == 1
        assert len(seqjax.load(record.parent).predict(["great"])) == 1


def test_a_stopped_ablation_keeps_the_other_hosts_unfinished_run(two_hosts, weather_csv, tiny):
    flags = tiny | {"data": weather_csv, "epochs": 10**5, "patience": 0, "seeds": 2, "workers": 1}
    both, deadline = two_hosts("ablate", "forecast", out="study", **flags), time.monotonic() + 90
    while not any(len(f.read_text().split()) > 60 for f in Path().glob("study/*/*/history.csv")):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    for process in both:
        process.send_signal(signal.SIGTERM)
    assert [process.wait(60) for process in both] == [143, 143]
    assert list(Path().glob("study/*/seed1/checkpoints/0*"))
