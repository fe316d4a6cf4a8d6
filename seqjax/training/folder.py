"""The run folder: who may write to it, and whether it holds this run or another."""

import dataclasses
import datetime
import importlib.metadata
import itertools
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from seqjax import __version__
from seqjax.errors import UserError, listing
from seqjax.files import read_json, write_json
from seqjax.settings import spell
from seqjax.training.config import RunConfig

FORMAT = 1
# metrics.json is written last and removed first: a run is finished when it has that file.
_FILES = ("metrics.json", "report.html", "history.csv", "checkpoints", "tensorboard", "profile")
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


def make_record(task: str, config: RunConfig, hashes: dict[str, str]) -> dict[str, Any]:
    """The part of config.json that says which run this is."""
    settings = dataclasses.asdict(dataclasses.replace(config, overwrite=False))
    return {"format": FORMAT, "task": task, "settings": settings, "hashes": hashes}


def identity(record: dict[str, Any]) -> dict[str, str]:
    """Two runs give the same numbers if these are equal. A file's hash stands for its name."""
    settings = {
        name: spell(v) for name, v in record["settings"].items() if name not in _WITHOUT_EFFECT
    }
    return {"task": record["task"], **settings, **record["hashes"]}


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = read_json(path / "config.json")
        identity(record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a run folder: it has no config.json of a run.") from error
    if record["format"] > FORMAT:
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
    files: Iterable[str],
) -> None:
    """Readies a locked folder for this run, which also writes `files`. Others' files are safe."""
    ours = [path / name for name in (*_FILES, *files, "config.json") if (path / name).exists()]
    if ours:
        try:
            before = read_record(path)
        except UserError as error:
            names = listing(file.name for file in ours)
            raise UserError(f"{path} is not a run, yet has {names}. Give another --out.") from error
        if not overwrite:
            return _require_same(path, identity(before), record)
    for file in ours:
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    versions = {"seqjax": __version__} | {
        name: importlib.metadata.version(name) for name in _LIBRARIES
    }
    return write_json(path / "config.json", {**record, "versions": versions, "devices": machine})


def _require_same(path: Path, before: dict[str, str], record: dict[str, Any]) -> None:
    now = identity(record)
    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    if not changed:
        return
    what = listing((f"--{name} was {before[name] or 'empty'}" for name in changed), most=4)
    what = "data" if record["hashes"].keys() - {"model"} & set(changed) else f"settings ({what})"
    raise UserError(
        f"{path} holds a run with other {what}. Give another --out, or --overwrite to replace it."
    )
