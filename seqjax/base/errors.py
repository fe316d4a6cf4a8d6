"""The ways in which a command ends early without a traceback."""

import difflib
import shlex
import signal
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a file or a setting. The message names it and says what to do."""


class Unfinished(UserError):
    """Its one argument is the run."""

    def __str__(self) -> str:
        run = str(self.args[0])
        return f"{run} is not finished. Carry on with: seqjax resume {shlex.quote(run)}"


class Diverged(ArithmeticError):
    """The loss turned NaN or infinite."""


class Pruned(Exception):
    """A trial was stopped early, since it was doing poorly."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the run was saved."""

    def __init__(self, message: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def signal_of(error: KeyboardInterrupt) -> int:
    return error.signal_number if isinstance(error, Interrupted) else signal.SIGINT


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or nothing if none is near."""
    near = difflib.get_close_matches(wrong, list(names), n=1)
    return f" Did you mean {near[0]}?" if near else ""
