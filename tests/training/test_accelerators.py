"""What can be shown of GPUs and TPUs without one."""

import shutil
import signal
from pathlib import Path

import fsspec
import jax
import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.ablation import workers
from seqjax.base.errors import Interrupted
from seqjax.runs import remote
from seqjax.training import checkpoints, devices, history

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def jobs(weather, tiny, reviews, topics, numbers, tagged):
    text = {"data": reviews, "epochs": 1, "dropout": 0.1, "hidden": 4, "batch_size": 7}
    return {
        "forecast": ("forecast", tiny | {"data": weather, "strategy": "encoder_decoder"}),
        "bow": ("sentiment", text),
        "lstm": ("sentiment", text | {"model": "lstm", "embedding": 4, "sparse_updates": True}),
        "word2vec": ("word2vec", {"data": topics, "epochs": 1, "dimension": 4, "model": "cbow"}),
        "lm": (
            "lm",
            text | {"data": topics, "max_length": 8, "steps_per_epoch": 20, "model": "rnn"},
        ),
        "deltanet": ("lm", text | {"data": topics[:99], "max_length": 8, "model": "deltanet"}),
        "tag": ("tag", text | {"data": tagged[:99], "embedding": 4, "filters": 4, "crf": True}),
        "translate": ("translate", text | {"data": numbers[:99], "embedding": 4, "beam": 1}),
    }


@pytest.mark.parametrize(
    "name", ["forecast", "bow", "lstm", "word2vec", "lm", "deltanet", "translate", "tag"]
)
def test_training_and_prediction_lower_for_tpu_and_cuda(jobs, name, monkeypatch):
    calls, real = {}, devices.spmd

    def spy(function, *specs, **options):
        def call(*arguments):
            shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), arguments)
            calls[function] = specs, shapes
            # Only the programs matter here, so ones spare compiling them for the CPU.
            results = jax.eval_shape(real(function, *specs, **options), *shapes)
            return jax.tree.map(lambda a: jax.device_put(np.ones(a.shape, a.dtype)), results)

        return call

    monkeypatch.setattr(devices, "spmd", spy)
    task, settings = jobs[name]
    seqjax.train(task, **settings)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    texts = []
    for function, (specs, shapes) in calls.items():
        # A new function, so that nothing traced for the CPU is used again.
        fresh = real(lambda *arguments, function=function: function(*arguments), *specs)
        exported = jax.export.export(fresh, platforms=["tpu", "cuda"])(*shapes)
        texts.append(exported.mlir_module())
    assert len(texts) >= 3 and any("all_reduce" in text for text in texts)
    assert not any("callback" in text or "optimization_barrier" in text for text in texts)


@pytest.mark.parametrize("name", ["bow", "lstm", "lm"])
def test_the_number_of_devices_changes_only_rounding(jobs, name):
    task, settings = jobs[name]
    both = seqjax.train(task, **settings)
    token = devices.CHOSEN.set(tuple(jax.devices()[:1]))
    try:
        one = seqjax.train(task, **settings)
        on_one = seqjax.load(both.path).predict(["a great film"])
    finally:
        devices.CHOSEN.reset(token)
    assert one.record["devices"]["count"] == 1
    found, expected = (checkpoints.best_weights(run.path) for run in (one, both))
    for weight in expected:
        np.testing.assert_allclose(found[weight], expected[weight], atol=2e-3)
    pd.testing.assert_frame_equal(
        *map(pd.DataFrame, (on_one, both.predict(["a great film"]))), atol=1e-5
    )


def test_bfloat16_is_near_float32_and_a_trace_changes_nothing(weather, tiny):
    runs = [
        seqjax.train("forecast", data=weather, **tiny, **settings)
        for settings in ({}, {"profile": True}, {"precision": "bfloat16"})
    ]
    plain, traced, rounded = (run.metrics["valid"]["mae"] for run in runs)
    assert plain == traced != rounded == pytest.approx(plain, rel=0.02)
    assert list(runs[1].path.glob("profile/**/*.xplane.pb"))


def test_a_missing_accelerator_is_an_error(cli):
    status, _, notes = cli("forecast", device="tpu")
    assert status == 2 and "--device=tpu, but JAX finds only" in notes and not Path("runs").exists()


def test_a_run_at_an_address_is_carried_on_from_there(weather, tiny, monkeypatch):
    out, settings = "memory://bucket/a run", tiny | {"data": weather}
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="memory://bucket"):
        patch.setattr(history, "log_epoch", lambda *_: signal.raise_signal(signal.SIGTERM))
        seqjax.train("forecast", out=out, **settings)
    shutil.rmtree(remote.local_folder(out))
    assert seqjax.load(out).predict(weather).shape == (4, 2)
    seqjax.load(out).resume(weather)
    shutil.rmtree(remote.local_folder(out))
    assert seqjax.load(out).metrics["test"] == seqjax.train("forecast", **settings).metrics["test"]
    kept = {
        name.split("/")[4] for name in fsspec.filesystem("memory").find("bucket/a run/checkpoints")
    }
    assert len(kept - {"spare"}) == 1


def test_a_store_that_refuses_gives_a_message(cli, monkeypatch):
    class Refusing:
        def exists(self, path):
            raise RuntimeError("Anonymous caller does not have access, 401")

    monkeypatch.setattr(fsspec, "url_to_fs", lambda address: (Refusing(), "bucket/run"))
    status, _, notes = cli("predict", "gs://bucket/run")
    assert status == 2 and "401" in notes and "gcloud auth" in notes


@pytest.mark.parametrize("count", [3, 5, 8])
def test_the_mesh_takes_any_number_of_devices_on_any_nodes(monkeypatch, count):
    about = {"platform": "gpu", "device_kind": "mock", "core_count": 1}
    every = [type("Device", (), about | {"id": n, "slice_index": n // 4})() for n in range(8)]
    monkeypatch.setattr(jax, "local_devices", lambda: every)
    with devices.at_most(count):
        assert list(devices.mesh().devices) == every[:count]


def test_an_ablation_gives_each_device_a_thread_as_on_a_tpu(weather, tiny, monkeypatch):
    monkeypatch.setattr(workers, "_is_tpu", lambda: True)
    results = seqjax.ablate("forecast", data=weather, seeds=3, **tiny)
    runs, alone = results.arms[0].runs, seqjax.train("forecast", data=weather, seed=2, **tiny)
    assert [run.record["devices"]["count"] for run in runs] == [1, 1, 1]
    assert runs[2].metrics["test"]["mae"] == pytest.approx(alone.metrics["test"]["mae"], rel=1e-3)


@pytest.mark.parametrize("failing", ["report.html", ""])
def test_an_address_loses_neither_other_files_nor_a_run_that_could_not_be_copied(
    weather, tiny, monkeypatch, failing
):
    store = fsspec.filesystem("memory")
    store.pipe("mine/config.json", b"{}")
    with pytest.raises(seqjax.UserError, match="did not put there"):
        seqjax.train("forecast", data=weather, out="memory://mine", **tiny)
    real = type(store).put_file

    def put_file(self, local, address):
        if address.endswith(failing):
            raise OSError("no network")
        real(self, local, address)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no network"):
        patch.setattr(type(store), "put_file", put_file)
        seqjax.train("forecast", data=weather, out=f"memory://flaky{len(failing)}", **tiny)
    assert seqjax.load(f"memory://flaky{len(failing)}").finished
