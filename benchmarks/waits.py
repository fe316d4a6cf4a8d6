"""What a person waits for before any work starts."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Bench, own, table

# Each with its exit status.
COMMANDS = {"--help": 0, "forecast --help": 0, "forecast --hiden=8": 2}


def measure(bench: Bench) -> Iterator[str]:
    def seconds(command: str, status: int) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            turns = [own(Path(scratch), *command.split(), status=status) for _ in range(5)]
        return f"{statistics.median(turn['seconds'] for turn in turns):.2f}"

    yield from table("command | seconds", ([f"`{c}`", seconds(c, s)] for c, s in COMMANDS.items()))
