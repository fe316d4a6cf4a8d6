"""Running text of any size, a piece at a time."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError
from seqjax.data.opening import BLOCK, text_blocks
from seqjax.data.sources import files_in, locate, paths_in
from seqjax.data.texts import is_table, read_texts

_LAST_BREAK = re.compile(r".*[\s。]", re.S)


def files_of(data: str | Path) -> list[Path]:
    """A file, a folder's files, or several of either between commas."""
    places = [locate(path, folders=True) for path in paths_in(str(data))]
    files = [file for place in places for file in (files_in(place) if place.is_dir() else [place])]
    if not files:
        raise UserError(f"There are no files in {data}.")
    return files


def pieces(
    data: Any, encoding: str, columns: Sequence[str] = (), remembered: Sequence[str] = ()
) -> Iterator[str]:
    """Pieces that give the whole text when joined. A file or a row ends with a newline.

    A piece ends at a line's end where it can, and else between words.
    """
    if not isinstance(data, str | Path):
        paths = isinstance(data, list | tuple) and data and all(isinstance(d, Path) for d in data)
        sources = [file for path in data for file in files_of(path)] if paths else [data]
    else:
        sources = files_of(data)
    for source in sources:
        if isinstance(source, Path) and not (is_table(source) or columns):
            yield from _recut(text_blocks(source, encoding))
        else:
            text = "\n".join(read_texts(source, encoding, columns, remembered))
            yield from _recut(text[at : at + BLOCK] for at in range(0, len(text), BLOCK))


def _recut(blocks: Iterator[str]) -> Iterator[str]:
    rest, ended = "", True
    for block in blocks:
        block = rest + block
        last = _LAST_BREAK.match(block)
        cut = block.rfind("\n") + 1 or (last.end() if last else len(block))
        yield block[:cut]
        rest, ended = block[cut:], block.endswith("\n")
    if not ended:
        yield rest + "\n"
