"""`--tpu=NAME --zone=ZONE COMMAND ...`: the command as a worker must spell it, with its files."""

import hashlib
import itertools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqjax.base import user_code
from seqjax.base.errors import UserError, listing
from seqjax.base.settings import spell, split_list
from seqjax.cli.comparing import AblateFlags, ablation_arguments, parse_arm
from seqjax.cli.flags import config_named_in, parse
from seqjax.cloud.config import TpuConfig
from seqjax.cloud.gcloud import Tpu
from seqjax.cloud.job import Job, run_on
from seqjax.data.sources import locate, named_set, paths_in
from seqjax.tasks.table import TASKS, find_task
from seqjax.tasks.task import Task
from seqjax.training.config import MachineConfig


def is_asked_for(arguments: Sequence[str]) -> bool:
    return any(argument.partition("=")[0] == "--tpu" for argument in arguments)


def run(arguments: Sequence[str]) -> int:
    own = dict(filter(None, map(_own_flag, arguments)))
    tpu = TpuConfig(**parse(list(own.values()), TpuConfig).typed)
    rest = [argument for argument in arguments if argument not in own]
    command = rest[: 2 if rest[:1] == ["ablate"] else 1]
    if not command or not (command[-1] in TASKS or user_code.is_user_code(command[-1])):
        raise UserError(
            f"On a TPU, run one of {listing(TASKS)}, or ablate one. To resume, give it again."
        )
    task, is_ablation = find_task(command[-1]), len(command) == 2
    parsed = parse(
        rest[len(command) :],
        config_named_in(task, rest),
        MachineConfig,
        *[AblateFlags] * is_ablation,
    ).machine_apart()
    if others := dict(parsed.machine).items() - {("device", "tpu"), ("distributed", True)}:
        raise UserError(f"--{min(others)[0]} has no effect with --tpu. Leave it out.")
    if is_ablation:
        ablation_arguments(task, parsed)
    else:
        parsed.require_only_flags()
        parsed.check_against(task)
    given = parsed.recipe | parsed.typed
    mover = _Mover(task, given)
    command[-1] = mover.code(task.name)
    words = mover.flags(parsed.typed)
    if recipe := mover.flags(parsed.recipe):
        # A flag file's flags may be dropped, where typed ones may not. So they stay in one.
        mover.files["inputs/recipe.flags"] = "\n".join(recipe) + "\n"
        words.insert(0, "--flagfile=inputs/recipe.flags")
    job = Job([*command, *words], mover.files, given.get("out", ""))
    return run_on(Tpu(tpu), job)


def _own_flag(argument: str) -> tuple[str, str] | None:
    """As given and as parsed, since gcloud's users write --internal-ip."""
    flag, equals, value = argument.partition("=")
    name = flag.removeprefix("--").replace("-", "_")
    is_own = flag.startswith("--") and name in TpuConfig.names()
    return (argument, f"--{name}{equals}{value}") if is_own else None


class _Mover:
    """Spells flags so that the files that they name are under inputs/, and collects those."""

    def __init__(self, task: Task, given: Mapping[str, Any]) -> None:
        self.task, self.given, self.files = task, given, dict[str, Path | str]()

    def flags(self, values: Mapping[str, Any]) -> list[str]:
        return [
            f"--{name}={self._value(name, item)}"
            for name, value in sorted(values.items())
            for item in (value if isinstance(value, list) else [spell(value)])
            if name != "out"
        ]

    def _value(self, name: str, value: str) -> str:
        if name in ("vary", "tune"):
            flag, _, values = value.partition("=")
            items = split_list(values, keep_empty=True)
            return f"{flag}={spell([self._value(flag.lstrip('-'), item) for item in items])}"
        if name == "arm":
            arm, flags = parse_arm(self.task, value, self.given)
            return f"{arm}:{shlex.join(self.flags(flags))}"
        if name in ("model", "optimizer"):
            return self.code(value)
        is_local = value and not named_set(value) and value[:5] != "tfds:" and "://" not in value
        if name in (*self.task.inputs, "init_from") and is_local:
            moved = [self._moved(path) for path in paths_in(value)]
            return spell(moved) if moved[1:] else moved[0]
        return value

    def code(self, name: str) -> str:
        """A user's file goes with the modules that it imports. A module goes where it is found."""
        place, _, attribute = name.rpartition(":")
        files = user_code.files_of(name) if place else {}
        if not place.endswith(".py"):
            self.files |= files
            return name
        folder = (
            f"inputs/code-{hashlib.sha256(str(Path(place).resolve()).encode()).hexdigest()[:8]}"
        )
        self.files |= {f"{folder}/{relative}": file for relative, file in files.items()}
        return f"{folder}/{Path(place).name}:{attribute}"

    def _moved(self, text: str) -> str:
        path = locate(text, folders=True).resolve()
        names = (f"inputs/{number}/{Path(text).name or path.name}" for number in itertools.count())
        return next(name for name in names if self.files.setdefault(name, path) == path)
