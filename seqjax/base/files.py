"""Writing files whole, and knowing a file by its content."""

import atexit
import functools
import hashlib
import json
import math
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from seqjax.base.errors import UserError

CHECKSUMS = "checksums.json"
_RECORDS = ("config.json", "metrics.json", CHECKSUMS)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` on success, so a kill leaves no half file.

    A link or a pipe is written through, since replacing it would cut it off.
    """
    path = path.expanduser()
    if path.is_symlink() or path.exists() and not path.is_file():
        yield path
        return
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def require_writable(output: str, *inputs: str) -> None:
    """Checked before the work whose result goes there."""
    path = Path(output).expanduser()
    if path.resolve() in [Path(given).expanduser().resolve() for given in inputs]:
        raise UserError(f"Writing to {path} would replace the input. Give another file.")
    for run in (folder for folder in path.resolve().parents if (folder / "config.json").exists()):
        fitted = read_json(run / CHECKSUMS) if (run / CHECKSUMS).exists() else {}
        if path.resolve() in [run / name for name in (*fitted, *_RECORDS)]:
            raise UserError(f"Writing to {path} would replace a run's record. Give another file.")
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"Cannot write to {path}. Give a file in a folder that exists.")


def to_json(value: Any) -> str:
    """Strict JSON, in which a score that does not exist is null."""
    return json.dumps(_without_nan(value), indent=2, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_checksums(folder: Path, names: Iterable[str]) -> None:
    """Of the files that have these names, or lie in folders that have."""
    paths = [path for name in names for path in (folder / name, *(folder / name).rglob("*"))]
    files = sorted(filter(Path.is_file, paths))
    write_json(folder / CHECKSUMS, {f.relative_to(folder).as_posix(): _crc(f) for f in files})


def verify_checksums(folder: Path) -> None:
    """Raises ValueError if a file has changed since `write_checksums`."""
    for name, crc in read_json(folder / CHECKSUMS).items() if (folder / CHECKSUMS).exists() else ():
        if _crc(folder / name) != crc:
            raise ValueError(f"{name} has changed since it was written")


@contextmanager
def explaining_damage(folder: object) -> Iterator[None]:
    """Turns a failure to load what seqjax wrote into a message."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Each format's library has its own kinds.
        raise UserError(
            f"A file of {folder} is missing or damaged: {str(error)[:200]}. Restore it from a "
            "copy, or train again with --overwrite."
        ) from error


def unpack(archive: Path, folder: Path) -> None:
    """Takes the plain files out of a zip or tar archive. None can land outside the folder."""
    if archive.suffix == ".zip":
        shutil.unpack_archive(archive, folder)
        return
    with tarfile.open(archive) as entries:
        for entry in entries:
            name = Path(entry.name)
            if entry.isfile() and not name.anchor and ".." not in name.parts:
                entries.extract(entry, folder, set_attrs=False)


def cache_folder() -> Path:
    """Where it cannot be written, as in a read-only home, a scratch folder stands in."""
    folder = Path(os.environ.get("SEQJAX_CACHE") or platformdirs.user_cache_dir("seqjax"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return scratch_folder()
    return folder


@functools.cache
def scratch_folder() -> Path:
    """It lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="seqjax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _crc(path: Path) -> int:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 20), b"")
        return functools.reduce(lambda crc, block: zlib.crc32(block, crc), blocks, 0)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
