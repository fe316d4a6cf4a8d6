"""Writing files whole, and knowing a file by its content."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from seqjax.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` on success, so a kill leaves no half file."""
    path = path.expanduser()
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


def cache_folder() -> Path:
    return Path(os.environ.get("SEQJAX_CACHE") or platformdirs.user_cache_dir("seqjax"))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
