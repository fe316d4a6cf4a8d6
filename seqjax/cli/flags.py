"""From arguments to settings, through absl: a FlagValues for each command, made from its fields."""

import dataclasses
import re
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from absl import flags

from seqjax.ablation.config import AblationConfig
from seqjax.base.errors import UserError, suggestion
from seqjax.base.settings import Settings, kind_of, split_list
from seqjax.tasks.table import TASKS
from seqjax.tasks.task import Task
from seqjax.training.config import MachineConfig


class Parsed(NamedTuple):
    """Values by name, from the command line and from flag files, and the other arguments."""

    typed: dict[str, Any]
    recipe: dict[str, Any]
    positional: list[str]
    # The values of the machine's flags, which are no part of a run.
    machine: Mapping[str, Any] = {}

    def machine_apart(self) -> Parsed:
        """With the machine's flags moved to `machine`."""
        given = self.recipe | self.typed
        machine = {name: given[name] for name in given if name in MachineConfig.names()}
        MachineConfig(**machine)
        typed, recipe = ({n: part[n] for n in part if n not in machine} for part in self[:2])
        return Parsed(typed, recipe, self.positional, machine)

    def check_against(self, task: Task) -> None:
        """So that a mistake need not wait for JAX. With --init_from, a run has a say too."""
        if not (given := self.recipe | self.typed).get("init_from"):
            task.config_for(given).create(self.typed, self.recipe)

    def require_only_flags(self, advice: str = "Give a file as --data=FILE.") -> None:
        if self.positional:
            raise UserError(f"Unexpected argument {self.positional[0]}. {advice}")


def parse(arguments: Sequence[str], *groups: type[Settings]) -> Parsed:
    """The last value of a flag wins, wherever it stands. Repeatable flags keep every value."""
    fields = [field for group in groups for field in dataclasses.fields(group)]
    values, positional = _parse(arguments, fields)
    own, skip = [], False
    for argument in arguments:
        if not skip and argument.lstrip("-").partition("=")[0] != "flagfile":
            own.append(argument)
        skip = argument.lstrip("-") == "flagfile"
    on_line, _ = _parse(own, fields)
    typed = {name: value for name, value in values.items() if on_line.get(name) == value}
    return Parsed(typed, {name: values[name] for name in values.keys() - typed.keys()}, positional)


def config_named_in(task: Task, arguments: Sequence[str]) -> type[Settings]:
    """The task's config, with the options of each model and optimizer that the arguments name."""
    try:
        words = flags.FlagValues().read_flags_from_files(list(arguments), force_gnu=True)
    except flags.Error, ValueError:  # `parse` explains it.
        words = []
    choices = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        word = f"{word}={following}" if word.startswith("-") and "=" not in word else word
        # As in --model=X, --vary=model=X,Y or --arm=NAME:'--model=X'.
        for flag, value in re.findall(
            r"(?:^-+|^-+(?:vary|tune)=-*|['\" :]--)(model|optimizer)=((?:(?! --)[^'])*)", word
        ):
            choices += [
                {flag: name}
                for name in (
                    split_list(value) if re.match("-+(vary|tune)=", word) else [value.strip('"')]
                )
            ]
    return task.config_for(*choices)


def is_repeatable(field: dataclasses.Field) -> bool:
    return typing.get_origin(field.type) is list


def _parse(
    arguments: Sequence[str], fields: list[dataclasses.Field]
) -> tuple[dict[str, Any], list[str]]:
    registry = flags.FlagValues()
    registry.set_gnu_getopt()
    for field in fields:
        define: Any = flags.DEFINE_multi_string if is_repeatable(field) else flags.DEFINE_string
        define = flags.DEFINE_boolean if kind_of(field) is bool else define
        define(field.name, None, field.metadata["help"], flag_values=registry, module_name="seqjax")
    try:
        positional = registry(["seqjax", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        near = suggestion(f"--{error.flagname}", (f"--{field.name}" for field in fields))
        trains = any(field.name == "epochs" for field in fields)
        if not trains and any(error.flagname in task.config.names() for task in TASKS.values()):
            near = " A run keeps the settings that it began with; for others, train a new one."
        if error.flagname in ("vary", "arm", "tune", *AblationConfig.names()) and trains:
            near = " It belongs to: seqjax ablate TASK."
        raise UserError(f"There is no flag --{error.flagname}.{near} See --help.") from error
    except flags.CantOpenFlagFileError as error:
        raise UserError(f"Could not open the flag file: {error.__context__}") from error
    except UnicodeError as error:
        raise UserError("The flag file is not UTF-8. Save it as that.") from error
    except (flags.Error, ValueError) as error:
        raise UserError(str(error)) from error
    return {name: registry[name].value for name in registry if registry[name].present}, positional
