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

from seqjax.base.errors import UserError

BLOCK = 1 << 20
_COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BROKEN = EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error


def kind_of(path: Path) -> str:
    """The suffix that says what is inside: .csv for sales.CSV.gz."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if suffixes == [".zip"] and zipfile.is_zipfile(path) and len(names := _members(path)) == 1:
        return Path(names[0]).suffix.lower()
    return next((s for s in reversed(suffixes) if s not in (*_COMPRESSIONS, ".zip")), "")


def opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() in _COMPRESSIONS:
        return io.BufferedReader(_Bounded(_COMPRESSIONS[path.suffix.lower()](path), path))
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    if len(names := _members(path)) != 1:
        raise UserError(f"{path.name} holds {len(names)} files. Unpack it and give one of them.")
    with zipfile.ZipFile(path) as archive:
        return io.BufferedReader(_Bounded(archive.open(names[0]), path))


class _Bounded(io.RawIOBase):
    """Stops a small file that would unpack to fill the memory. Real data shrinks far less."""

    def __init__(self, unpacked: Any, path: Path) -> None:
        self.unpacked, self.name = unpacked, path.name
        self.limit = max(100 * path.stat().st_size, 20_000_000)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.unpacked.tell() > self.limit:
            raise UserError(
                f"{self.name} unpacks to over 100 times its size. Unpack it, if that is right."
            )
        return self.unpacked.readinto(buffer)


def _members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]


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


def codec(encoding: str) -> str:
    """Python's name for an encoding, such that a byte-order mark is dropped."""
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError as error:
        raise UserError(f"--encoding={encoding} is not an encoding that Python knows.") from error


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text with plain newlines. Among newlines, a lone carriage return ends no line."""
    with (
        explaining(str(path), encoding),
        io.TextIOWrapper(opened(path), codec(encoding), newline="") as file,
    ):
        while block := file.read(BLOCK):
            block += file.read(1) if block.endswith("\r") else ""
            if "\0" in block:
                raise UserError(f"{path} has NUL bytes: it is binary, or needs --encoding=utf-16.")
            yield block.replace("\r\n" if "\n" in block else "\r", "\n")


def read_text(path: Path, encoding: str) -> str:
    return "".join(text_blocks(path, encoding))


def lines_of(text: str) -> list[str]:
    """Only a newline ends a line. `splitlines` would also cut at marks that people paste in."""
    return text.removesuffix("\n").split("\n") if text else []
