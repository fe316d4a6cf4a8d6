"""The commands that compare runs."""

import shlex
from collections.abc import Mapping
from typing import Any

from seqjax.ablation.config import AblationConfig, checked_arms
from seqjax.base.errors import Diverged, UserError
from seqjax.base.settings import Settings, setting, split_list
from seqjax.base.terminal import note
from seqjax.cli.commands import start_jax
from seqjax.cli.flags import Parsed, config_named_in, parse
from seqjax.tasks.task import Task


class AblateFlags(AblationConfig):
    title = "Arms"

    vary: list[str] = setting((), "FLAG=a,b,c: the values of a flag to compare. May be repeated.")
    tune: list[str] = setting(
        (), "FLAG=LOW..HIGH or FLAG=a,b,c: tune a flag in each arm first. May be repeated."
    )
    arm: list[str] = setting(
        (), "NAME:'FLAGS': an arm made of any flags. May be repeated; crosses with --vary."
    )


class ReportFlags(Settings):
    title = "Flags"

    out: str = setting(
        "", "The folder for the page and the tables. Without it, a new one under runs/."
    )


def ablate(task: Task, parsed: Parsed) -> None:
    arguments = ablation_arguments(task, parsed)
    start_jax(parsed)
    from seqjax.ablation import study

    if results := study.ablate(task.name, **arguments):
        _show(results)
        if not results.rankings:
            raise Diverged("Every run diverged. Try a lower --learning_rate.")


def ablation_arguments(task: Task, parsed: Parsed) -> dict[str, Any]:
    """What `ablate` takes in Python, once each value has been checked by itself."""
    parsed.require_only_flags("Put an arm's flags in quotes.")
    given = parsed.recipe | parsed.typed
    vary: dict[str, list[str]] = {}
    for text in given.get("vary", []):
        name, _, values = text.partition("=")
        vary.setdefault(name.lstrip("-"), []).extend(split_list(values, keep_empty=True))
    arms: dict[str, dict[str, Any]] = {}
    for text in given.get("arm", []):
        name, flags = parse_arm(task, text, given)
        if arms.setdefault(name, flags) is not flags:
            raise UserError(f"Two arms are named {name}. Rename one.")
    tune = {
        name.lstrip("-"): space
        for name, _, space in (t.partition("=") for t in given.get("tune", []))
    }
    typed, recipe = (
        {n: v for n, v in part.items() if n not in ("vary", "arm", "tune")} for part in parsed[:2]
    )
    checked_arms(task, vary, arms, tune, recipe | typed)
    return {"vary": vary, "arms": arms, "tune": tune, "recipe": recipe, **typed}


def report(parsed: Parsed) -> None:
    flags, _ = ReportFlags.create(parsed.typed, parsed.recipe)
    if not parsed.positional:
        raise UserError("Give the run folders to report on: seqjax report RUN...")
    from seqjax.ablation import results

    _show(results.compare(parsed.positional, flags.out))


def parse_arm(task: Task, text: str, base: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    name, colon, flags = text.partition(":")
    try:
        words = shlex.split(flags)
        # In a flag file no shell has taken the outer quotes off.
        words = (
            shlex.split(words[0])
            if len(words) == 1 and flags[0] in "'\"" and " --" in flags
            else words
        )
    except ValueError as error:
        raise UserError(f"--arm={text}: {error}.") from error
    others = [f"--{flag}={base[flag]}" for flag in ("model", "optimizer") if flag in base]
    others += [f"--vary={values}" for values in base.get("vary", [])]
    parsed = parse([word for word in words if word], config_named_in(task, [*words, *others]))
    if not colon or not name or name.startswith("-") or parsed.positional:
        raise UserError(f"--arm={text}: write it as --arm=NAME:'--flag=value --flag=value'.")
    return name, parsed.recipe | parsed.typed


def _show(results: Any) -> None:
    print(results)
    note(f"Wrote report.html, results.csv, results.md and results.tex in {results.place}")
