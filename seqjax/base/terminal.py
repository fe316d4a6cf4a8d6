"""Notes for the person at the terminal. They go to standard error; results do not."""

import contextvars
import re
import sys
from typing import SupportsInt

# True on a host that does not lead, and in a run that is one of many.
SILENT = contextvars.ContextVar("silent", default=False)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spells out control characters, so that a column name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def note(text: str) -> None:
    if not SILENT.get():
        print(printable(text), file=sys.stderr, flush=True)


def note_all(remarks: list[str]) -> None:
    if remarks:
        note(f"Note: {'; '.join(remarks)}.")


def count(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}" + ("" if number == 1 else "s")
