"""A run folder at an address such as gs://bucket/run.

The run is worked on in a local folder, which is copied there whenever it has a new checkpoint.
A list of the files is written last, so a copy that is cut short leaves the one before it whole.
"""

import contextvars
import hashlib
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqjax.errors import UserError
from seqjax.files import cache_folder, digest
from seqjax.training.folder import locked

_LIST = "files.json"
_current = contextvars.ContextVar["Mirror | None"]("mirror", default=None)


def is_remote(out: str) -> bool:
    return "://" in out


def local_folder(address: str) -> Path:
    return cache_folder() / "remote" / hashlib.sha256(address.rstrip("/").encode()).hexdigest()[:16]


def fetched(address: str) -> Path:
    with locked(local_folder(address)):
        return Mirror(address).pull()


def push(folder: Path) -> None:
    """Brings the remote copy of this part of the work up to date, if there is one."""
    if mirror := _current.get():
        mirror.push(folder)


class Mirror:
    def __init__(self, address: str) -> None:
        import fsspec

        try:
            self.store, self.root = fsspec.url_to_fs(address.rstrip("/"))
        except (ImportError, ValueError) as error:
            raise UserError(f"Cannot use {address}: {error}. For gs://, install gcsfs.") from error
        self.folder, self._lock = local_folder(address), threading.Lock()
        found = self.store.exists(f"{self.root}/{_LIST}")
        self.files: dict[str, str] = (
            json.loads(self.store.cat(f"{self.root}/{_LIST}")) if found else {}
        )

    def pull(self) -> Path:
        """Makes the local folder a copy of the remote one."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for entry in self.folder.iterdir():
            if entry.name != ".lock":
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for name in self.files:
            if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise UserError(f"{self.root}/{_LIST} names a file outside its folder: {name}")
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.store.get_file(f"{self.root}/{name}", str(self.folder / name))
        return self.folder

    def push(self, part: Path) -> None:
        with self._lock:
            paths = [p for p in part.rglob("[!.]*") if p.is_file()]
            now = {n: v for n, v in self.files.items() if part not in (self.folder / n).parents}
            now |= {p.relative_to(self.folder).as_posix(): digest(p) for p in paths}
            for name in (name for name in now if now[name] != self.files.get(name)):
                self.store.makedirs(f"{self.root}/{name}".rpartition("/")[0], exist_ok=True)
                self.store.put_file(str(self.folder / name), f"{self.root}/{name}")
            if now != self.files:
                self.store.pipe(f"{self.root}/{_LIST}", json.dumps(now).encode())
            for name in self.files.keys() - now.keys():
                self.store.rm_file(f"{self.root}/{name}")
            self.files = now

    @contextmanager
    def kept(self) -> Iterator[None]:
        self.pull()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self.push(self.folder)
