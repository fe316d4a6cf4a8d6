"""The entry point: picks the command, and turns a user's mistake into a message."""

import functools
import gc
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from seqjax.base.errors import Diverged, Interrupted, UserError, suggestion
from seqjax.base.settings import Settings
from seqjax.base.terminal import note
from seqjax.base.user_code import is_user_code
from seqjax.cli import commands, comparing, process, tpu, vectors
from seqjax.cli.flags import Parsed, config_named_in, parse
from seqjax.cli.help import command_help, overview
from seqjax.tasks.table import TASKS, find_task
from seqjax.training.config import MachineConfig

_HELP = {"--help", "-h", "-help"}
_DEMONSTRATION = (
    "ablate",
    "forecast",
    f"--flagfile={Path(__file__).parent / 'demonstration.flags'}",
)
_ABLATE = "Compare a task's variants over several seeds, with error bars."


class Command(NamedTuple):
    arguments: str
    summary: str
    flags: type[Settings]
    run: Callable[[Parsed], None]
    computes: bool = True


COMMANDS = {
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
    "export": Command(
        "RUN --out=FILE",
        "Write a run's network for use with JAX alone.",
        commands.ExportFlags,
        commands.export,
    ),
    "vectors": Command(
        vectors.USAGE, "Use word vectors, or a WordNet.", vectors.VectorsFlags, vectors.ask, False
    ),
    "report": Command(
        "RUN... [--out=FOLDER]",
        "Compare stored runs in one table and page.",
        comparing.ReportFlags,
        comparing.report,
        False,
    ),
}


def main() -> None:
    process.tune()
    status = run(sys.argv[1:])
    gc.freeze()  # Or the last collection takes half a second.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status: 2 for a user's mistake, 1 for a run that failed."""
    try:
        if tpu.is_asked_for(arguments):
            return tpu.run(arguments)
        _dispatch(*(arguments or _DEMONSTRATION))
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
    summaries = {name: task.summary for name, task in TASKS.items()}
    summaries |= {name: command.summary for name, command in COMMANDS.items()} | {"ablate": _ABLATE}
    if name in (*_HELP, "help"):
        print(overview(summaries))
    elif name == "ablate":
        _ablate(*arguments)
    elif name in COMMANDS:
        _run(name, COMMANDS[name], arguments)
    elif name in TASKS or is_user_code(name):
        task = find_task(name)
        config, train = config_named_in(task, arguments), functools.partial(commands.train, task)
        _run(name, Command("[flags]", task.summary, config, train), arguments, commands.DryRunFlags)
    else:
        raise UserError(
            f"Start with a command: {', '.join(summaries)}.{suggestion(name, summaries)}"
        )


def _run(name: str, command: Command, arguments: Sequence[str], *more: type[Settings]) -> None:
    groups = [command.flags, *more, MachineConfig] if command.computes else [command.flags]
    if _HELP & set(arguments):
        print(command_help(f"{name} {command.arguments}", command.summary, *groups))
    else:
        command.run(parse(arguments, *groups).machine_apart())


def _ablate(name: str = "", *arguments: str) -> None:
    if _HELP & {name, *arguments}:
        summary = f"{_ABLATE} The task's own flags set the base of every arm."
        print(command_help("ablate TASK [flags]", summary, comparing.AblateFlags, MachineConfig))
        return
    if not name or name.startswith("-"):
        raise UserError(f"Name the task first, as in: seqjax ablate {next(iter(TASKS))} --vary=...")
    task = find_task(name)
    parsed = parse(
        arguments, config_named_in(task, arguments), comparing.AblateFlags, MachineConfig
    )
    comparing.ablate(task, parsed.machine_apart())
