"""What a person waits for before any work starts."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Bench, own, table

# Each with its exit status.
COMMANDS = {"--help": 0, "forecast --help": 0, "forecast --hiden=8": 2}


def rows(folder: Path) -> Iterator[list[object]]:
    for command, status in COMMANDS.items():
        turns = [own(folder, *command.split(), status=status)["seconds"] for _ in range(5)]
        yield [f"`{command}`", f"{statistics.median(turns):.2f}", ""]
    for turn in ("first", "again"):
        before = len(list(folder.glob("compiled/*")))
        seconds = own(folder, "forecast", "--epochs=1", f"--out={folder / turn}")["seconds"]
        compiled = len(list(folder.glob("compiled/*"))) - before
        yield [f"`forecast --epochs=1`, {turn}", f"{seconds:.2f}", compiled]


def measure(bench: Bench) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from table("command | seconds | programs compiled", rows(Path(scratch)))
