"""A run folder at an address such as gs://bucket/run.

The run is worked on in a local folder, which is copied there whenever it has a new checkpoint.
A list of the files is written last, so a copy that is cut short leaves the one before it whole.
"""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqjax.base.errors import UserError
from seqjax.base.files import cache_folder, digest, read_json, remove, write_json
from seqjax.base.terminal import note
from seqjax.runs.folder import locked
from seqjax.training.checkpoints import AFTER_SAVE

_LIST, _LAST_LIST = "files.json", ".last-copied.json"


def is_remote(out: str) -> bool:
    return "://" in out


def local_folder(address: str) -> Path:
    return cache_folder() / "remote" / hashlib.sha256(address.rstrip("/").encode()).hexdigest()[:16]


def on_this_disk(place: str) -> Path:
    """A folder itself, or an up-to-date copy of what is at an address."""
    if not is_remote(place):
        return Path(place).expanduser()
    with locked(local_folder(place)):
        return Mirror(place).pull()


def shown(out: str, path: Path) -> str:
    """Where its user knows a folder to be, that is worked on at `path`."""
    return out.rstrip("/") if is_remote(out) else str(path)


class Mirror:
    def __init__(self, address: str) -> None:
        import fsspec

        self.address = address
        with self._explained():
            self.store, self.root = fsspec.url_to_fs(address.rstrip("/"))
        self.folder, self._lock = local_folder(address), threading.Lock()
        self.files: dict[str, str] = {}
        with self._explained():
            self.is_listed = self.store.exists(f"{self.root}/{_LIST}")
            if self.is_listed:
                self.files = json.loads(self.store.cat(f"{self.root}/{_LIST}"))
            is_foreign = not self.is_listed and self.store.find(self.root, maxdepth=2)
        if is_foreign:
            raise UserError(f"{address} holds files that seqjax did not put there. Give another.")

    def pull(self) -> Path:
        """Makes the local folder a copy of the remote one, unless that has not changed since the
        two were last alike. Then the local one is as new, or newer."""
        last = self.folder / _LAST_LIST
        if self.is_listed and last.exists() and read_json(last) == self.files:
            return self.folder
        last.unlink(missing_ok=True)
        for entry in self.folder.iterdir():
            if entry.name != ".lock":
                remove(entry)
        for name in self.files:
            if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise UserError(f"{self.root}/{_LIST} names a file outside its folder: {name}")
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with self._explained():
                self.store.get_file(f"{self.root}/{name}", str(self.folder / name))
        write_json(last, self.files)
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
            write_json(self.folder / _LAST_LIST, now)

    def try_push(self, part: Path) -> None:
        try:
            self.push(part)
        except Exception as error:  # Each store has its own kinds.
            note(f"Could not copy the run to its address, and will try again: {error}")

    @contextmanager
    def kept(self) -> Iterator[None]:
        self.pull()
        if not self.is_listed:
            with self._explained():
                self.store.makedirs(self.root, exist_ok=True)
                self.store.pipe(f"{self.root}/{_LIST}", b"{}")
        token = AFTER_SAVE.set(self.try_push)
        try:
            yield
        finally:
            AFTER_SAVE.reset(token)
            with self._explained(OSError, f" The run is safe in {self.folder}."):
                self.push(self.folder)

    @contextmanager
    def _explained(self, kind: type[Exception] = UserError, more: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each store has its own kinds.
            advice = ""
            if self.address.startswith(("gs://", "gcs://")):
                advice = " It needs gcsfs, and a login: gcloud auth application-default login."
            raise kind(
                f"Cannot use {self.address}: {str(error)[:300].rstrip('.')}.{advice}{more}"
            ) from error
