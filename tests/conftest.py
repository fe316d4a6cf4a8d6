import gc
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
# The tests spend their time compiling, not running.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes"
for _name in ("SEQJAX_VENV", "PYTHON"):  # They would steer the copies of launch.sh that tests run.
    os.environ.pop(_name, None)
# Or each command that a test starts would first compile all of seqjax's source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["KERAS_BACKEND"] = "jax"
# One folder for all test processes, which then share what they compile.
if "SEQJAX_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="seqjax-tests-")
    os.environ["SEQJAX_TEST_CACHE"] = _cache.name
os.environ["SEQJAX_CACHE"] = os.environ["SEQJAX_TEST_CACHE"]
os.environ["TFDS_DATA_DIR"] = f"{os.environ['SEQJAX_CACHE']}/tfds-{os.getpid()}"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import seqjax
from seqjax.data import memory

# The tests' data is tiny, and a process that lives long is slow to search for free memory.
memory.release_memory = lambda: None

from seqjax.cli import main
from seqjax.report.page import write_page
from seqjax.training import machine

jax.config.update("jax_numpy_rank_promotion", "raise")
machine.use_all_cores()
# Tracing makes many objects, and collecting them as often as Python would is slow.
gc.set_threshold(200_000, 20, 100)
# A shell's background job starts with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
FILLER = "the a film plot was very quite and acting this so it music ending story"


@pytest.fixture(scope="session", autouse=True)
def no_cloud_tools(tmp_path_factory):
    """On the path, a folder with a cloud tool gives way to one of links to its other programs."""
    tools, folders = ("gcloud", "gsutil"), []
    for folder in map(Path, os.get_exec_path()):
        if any(next(folder.glob(f"{tool}*"), None) for tool in tools):
            programs, folder = folder.absolute().iterdir(), tmp_path_factory.mktemp("bin")
            for program in (p for p in programs if not p.name.startswith(tools)):
                (folder / program.name).symlink_to(program)
        folders.append(str(folder))
    os.environ["PATH"] = os.pathsep.join(folders)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def without_plots():
    """Drawing is slow beside a tiny run. Each task's own tests still draw its page."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "seqjax.runs.start.write_page",
            lambda path, *about: write_page(path, about[0], [], [], ""),
        )
        yield


@pytest.fixture(scope="session")
def weather():
    """300 hours of a daily wave, and a second column."""
    rng, hours = np.random.default_rng(0), np.arange(300)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-10", periods=len(hours), freq="h"),
            "temp": (20 + 5 * np.sin(hours * 2 * np.pi / 24) + rng.normal(0, 0.3, 300)).round(2),
            "wind": rng.gamma(2, 2, len(hours)).round(2),
        }
    )


@pytest.fixture
def weather_csv(weather, tmp_path):
    weather.to_csv(tmp_path / "weather.csv", index=False)
    return tmp_path / "weather.csv"


@pytest.fixture(scope="session")
def tiny():
    """Settings that train in a moment. Tests that share them share a compilation."""
    return {
        "target": "temp",
        "lookback": 8,
        "horizon": 4,
        "hidden": 8,
        "batch_size": 32,
        "epochs": 2,
        "profiles": False,
        "combine": False,
        "refit": False,
    }


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, and returns its status, output and notes."""
    monkeypatch.setattr(machine, "use_all_cores", lambda: None)

    def run(*arguments, **flags):
        capsys.readouterr()
        status = main.run([*map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def launch():
    """Starts a command as a process of its own, which runs the code `first` before it."""
    started = []

    def start(*arguments, env=(), stdin=False, first="", **flags):
        words = [*map(str, arguments), *(f"--{name}={value}" for name, value in flags.items())]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        pipes["stdin"] = subprocess.PIPE if stdin else subprocess.DEVNULL
        entry = (
            ["-c", f"{first}; from seqjax.cli.main import main; main()"]
            if first
            else ["-m", "seqjax"]
        )
        command = [sys.executable, *entry, *words]
        started.append(subprocess.Popen(command, env=os.environ | dict(env), **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="session")
def reviews():
    """240 short reviews, sorted by label. One word in each tells the label."""
    rng, rows = np.random.default_rng(0), []
    filler = FILLER.split()
    for label, telling in {"bad": ["awful", "dull"], "good": ["great", "lovely"]}.items():
        for _ in range(120):
            words = [*rng.choice(filler, rng.integers(4, 12)), rng.choice(telling)]
            rows.append((" ".join(rng.permutation(words)), label))
    return pd.DataFrame(rows, columns=["review", "stars"])


@pytest.fixture(scope="session")
def topics():
    """Short lines. Each keeps to the words of one topic: a0 to a9, b0 to b9, and so on."""
    rng = np.random.default_rng(0)
    return [
        " ".join(f"{topic}{n}" for n in rng.integers(10, size=rng.integers(2, 7)))
        for topic in rng.choice(list("abcd"), 3000)
    ]


@pytest.fixture(scope="session")
def tagged():
    """Sentences with made-up names of one or two words, which hardly ever come twice."""
    rng, sentences = np.random.default_rng(0), []
    for _ in range(300):
        letters = rng.choice(list("bdklmaeiou"), (rng.integers(1, 3), 4))
        names, place = ["".join(row).title() for row in letters], rng.choice(["北京", "ลาว"])
        tags = ["O", "O", "B-PER", "I-PER"][: 2 + len(names)]
        sentences.append((["we", "saw", *names, "in", str(place), "."], [*tags, "O", "B-LOC", "O"]))
    return sentences


@pytest.fixture(scope="session")
def language_model(reviews, tmp_path_factory):
    settings = {"tokenizer": "subwords", "vocab_size": 60, "embedding": 8, "hidden": 8, "epochs": 1}
    out = tmp_path_factory.mktemp("lm")
    return seqjax.train("lm", data=reviews.review, optimizer="adamw", out=out, **settings)


@pytest.fixture
def compilations():
    """Gains an entry for each program that is lowered."""
    found = []

    def listen(event, *_, **details):
        found.extend([details] * event.endswith("jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def numbers():
    """Pairs of sentences that count in English and in French."""
    rng, words = np.random.default_rng(0), ["one two three four five", "un deux trois quatre cinq"]
    english, french = (np.array(side.split()) for side in words)
    picks = [rng.integers(5, size=rng.integers(3, 7)) for _ in range(900)]
    return [(" ".join(english[pick]), " ".join(french[pick]).capitalize()) for pick in picks]
