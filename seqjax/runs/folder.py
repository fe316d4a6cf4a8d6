"""The run folder: who may write to it, and whether it holds this run or another."""

import dataclasses
import datetime
import importlib.metadata
import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from seqjax import __version__
from seqjax.base import migration
from seqjax.base.errors import UserError, listing
from seqjax.base.files import CHECKSUMS, read_json, remove, write_json
from seqjax.base.settings import spell
from seqjax.report import example_scores
from seqjax.training.config import RunConfig

# metrics.json is written last and removed first: a run is finished when it has that file.
_FILES: tuple[str, ...] = (
    "metrics.json",
    "report.html",
    "history.csv",
    "checkpoints",
    "tensorboard",
    "profile",
)
_FILES += (example_scores.FILE,)
_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "pandas")
_WITHOUT_EFFECT = ("out", "overwrite", "tensorboard", "profile")


def new_folder(name: str) -> Path:
    stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        path = Path("runs") / (f"{name}-{stamp}" + (f"-{attempt}" if attempt > 1 else ""))
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def make_record(
    task: str, config: RunConfig, hashes: dict[str, str], code: dict[str, str]
) -> dict[str, Any]:
    """The part of config.json that says which run this is."""
    settings = dataclasses.asdict(dataclasses.replace(config, overwrite=False))
    record = {"task": task, "settings": settings, "hashes": hashes, "code": code}
    # Opening a run loads none of the user's code, which it would take to spell this later.
    return record | {"command": command(task, config)}


def command(task: str, config: RunConfig) -> str:
    plain, skipped = vars(type(config)()), {*config.unused(), "out", "overwrite"}
    changed = {n: v for n, v in vars(config).items() if n not in skipped and v != plain[n]}
    return shlex.join(["seqjax", task, *(f"--{n}={spell(v)}" for n, v in changed.items())])


def identity(record: dict[str, Any]) -> dict[str, str]:
    """Two runs give the same numbers if these are equal. A file's hash stands for its name."""
    settings = {
        name: spell(v) for name, v in record["settings"].items() if name not in _WITHOUT_EFFECT
    }
    return {"task": record["task"], **settings, **record["hashes"], **record["code"]}


def read_record(path: Path) -> dict[str, Any]:
    seeds = itertools.chain(path.glob("*/seed0"), path.glob("*/fold*/seed0"))
    if not (path / "config.json").exists() and (inside := min(seeds, default=None)):
        raise UserError(
            f"{path} is an ablation. Give one of its runs, such as {inside}; results.csv lists "
            f"them. To carry it on, repeat its command with --out={path}"
        )
    try:
        record = migration.record(read_json(path / "config.json"))
        identity(record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a run folder: it has no config.json of a run.") from error
    if record["format"] > migration.FORMAT:
        raise UserError(f"{path} was written by a newer seqjax. Upgrade to open it.")
    return record


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder and keeps other processes out. The lock ends with its process."""
    if path.is_file():
        raise UserError(f"--out={path} is a file. Give a folder.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another process is using {path}. Wait, or give another --out.") from error
    with lock:
        yield


def claim(
    path: Path,
    record: dict[str, Any],
    machine: dict[str, Any],
    overwrite: bool,
    files_of: Callable[[str], Iterable[str]],
) -> None:
    """Readies a locked folder for this run. `files_of` gives the names that a task writes there.
    Others' files are safe."""

    def present(task: str) -> list[str]:
        names = (*_FILES, CHECKSUMS, *files_of(task), "config.json")
        return [name for name in names if (path / name).exists()]

    before = read_record(path) if (path / "config.json").exists() else None
    if before and not overwrite:
        if change := difference(before, record):
            raise UserError(
                f"{path} holds a run with other {change}. Give another --out, or --overwrite to "
                "replace it."
            )
        if before["format"] < migration.FORMAT and not (path / "metrics.json").exists():
            write_json(path / "config.json", before | record | {"format": migration.FORMAT})
        return
    earlier = present(before["task"]) if before else []
    if others := [name for name in present(record["task"]) if name not in earlier]:
        raise UserError(f"{path} has {listing(others)}, which no run wrote. Give another --out.")
    replaced = [path.resolve() / name for name in earlier]
    for flag in record["hashes"]:
        given = Path(record["settings"][flag] or "/").resolve()
        if any(given == old.parent or given.is_relative_to(old) for old in replaced):
            raise UserError(f"--{flag} is in the run that would be replaced. Give another --out.")
    for name in earlier:
        remove(path / name)
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    about = {"versions": {"seqjax": __version__} | versions, "devices": machine}
    write_json(path / "config.json", {"format": migration.FORMAT} | record | about)


def difference(stored: dict[str, Any], record: dict[str, Any], but: str = "") -> str:
    """In what two runs differ, if in anything. A setting newer than the stored run is none."""
    before, now = identity(stored), identity(record)
    changed = [name for name in now if name != but and before.get(name, now[name]) != now[name]]
    if "task" not in changed and record["hashes"].keys() & set(changed):
        return "data"
    settings = listing((f"--{name} was {before[name][:20] or 'empty'}" for name in changed), most=4)
    return f"settings ({settings})" if changed else ""
