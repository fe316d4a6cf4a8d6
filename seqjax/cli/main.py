"""The entry point: picks the command, and turns a user's mistake into a message."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from seqjax.cli import commands
from seqjax.cli.flags import Parsed, parse
from seqjax.cli.help import command_help, overview
from seqjax.errors import Diverged, Interrupted, UserError, listing, suggestion
from seqjax.settings import Settings
from seqjax.tasks import TASKS
from seqjax.terminal import note

_HELP = {"--help", "-h", "-help", "help"}


class Command(NamedTuple):
    arguments: str
    summary: str
    flags: type[Settings]
    run: Callable[[Parsed], None]


COMMANDS = {
    **{
        name: Command("[flags]", task.summary, task.config, functools.partial(commands.train, task))
        for name, task in TASKS.items()
    },
    "predict": Command(
        "RUN --data=FILE",
        "Use a stored run on a new file.",
        commands.PredictFlags,
        commands.predict,
    ),
    "evaluate": Command(
        "RUN --data=FILE",
        "Score a stored run on a new file.",
        commands.EvaluateFlags,
        commands.evaluate,
    ),
    "resume": Command(
        "RUN", "Carry on a run that was stopped.", commands.ResumeFlags, commands.resume
    ),
}


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status: 2 for a user's mistake, 1 for a run that failed."""
    try:
        _dispatch(*(arguments or ["forecast"]))
    except UserError as error:
        note(f"seqjax: {error}")
        return 2
    except (Diverged, OSError) as error:
        note(f"seqjax: {error}")
        return 1
    except Interrupted as error:
        note(str(error))
        return 128 + error.signal_number
    except KeyboardInterrupt:
        note("Stopped.")
        return 130
    return 0


def _dispatch(name: str, *arguments: str) -> None:
    if name in _HELP:
        print(overview({name: command.summary for name, command in COMMANDS.items()}))
        return
    if name not in COMMANDS:
        raise UserError(f"Start with a command: {listing(COMMANDS)}.{suggestion(name, COMMANDS)}")
    command = COMMANDS[name]
    if (_HELP - {"help"}) & set(arguments):
        print(command_help(f"{name} {command.arguments}", command.summary, command.flags))
    else:
        command.run(parse(arguments, command.flags))
