"""Opens a file that may be compressed, as bytes or as text."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from seqjax.errors import UserError

_COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BROKEN = EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error


def kind_of(path: Path) -> str:
    """The suffix that says what is inside: .csv for sales.CSV.gz."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if suffixes == [".zip"] and zipfile.is_zipfile(path) and len(names := _members(path)) == 1:
        return Path(names[0]).suffix.lower()
    return next((s for s in reversed(suffixes) if s not in (*_COMPRESSIONS, ".zip")), "")


def opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb")
    if len(names := _members(path)) != 1:
        raise UserError(f"{path.name} holds {len(names)} files. Unpack it and give one of them.")
    with zipfile.ZipFile(path) as archive:
        return archive.open(names[0])


def _members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]


def codec(encoding: str) -> str:
    """Python's name for an encoding, such that a byte-order mark is dropped."""
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError as error:
        raise UserError(f"--encoding={encoding} is not an encoding that Python knows.") from error


@contextmanager
def explaining(name: str, encoding: str) -> Iterator[None]:
    """Turns a failure to decode or to decompress into a message."""
    try:
        yield
    except UnicodeError as error:
        encoding = encoding.removesuffix("-sig")
        raise UserError(
            f"{name} is not {encoding} text. Give its encoding with --encoding, such as cp874 "
            "(Thai), gb18030 (Chinese), cp1252 or utf-16."
        ) from error
    except _BROKEN as error:
        raise UserError(f"{name} is damaged or cut short: {error}") from error


@contextmanager
def opened_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    with (
        explaining(path.name, encoding),
        io.TextIOWrapper(opened(path), codec(encoding), newline=newline) as file,
    ):
        yield file


def require_text(start: str, name: str) -> str:
    if "\0" in start:
        raise UserError(f"{name} has NUL bytes: it is binary, or needs --encoding=utf-16.")
    return start


def read_text(path: Path, encoding: str) -> str:
    """Among newlines, a lone carriage return is a stray one, and ends no line."""
    with opened_text(path, encoding, newline="") as file:
        text = require_text(file.read(), path.name)
    return text if "\r" not in text else text.replace("\r\n" if "\n" in text else "\r", "\n")


def lines_of(text: str) -> list[str]:
    """Only a newline ends a line. `splitlines` would also cut at marks that people paste in."""
    return text.removesuffix("\n").split("\n") if text else []
