"""Checks every arm before any is trained, and gives each its folder."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from seqjax.ablation.config import Arm
from seqjax.base.errors import UserError
from seqjax.base.settings import spell
from seqjax.base.terminal import note
from seqjax.runs import start
from seqjax.runs.folder import identity
from seqjax.tasks.task import Task
from seqjax.training.config import RunConfig


@dataclasses.dataclass(frozen=True)
class Checked:
    arm: Arm
    config: RunConfig
    # What config.json will say of its runs, and a hash of that: change any and it is a new arm.
    record: dict[str, Any]
    fingerprint: str

    @property
    def folder_name(self) -> str:
        readable = re.sub(r"[^A-Za-z0-9.=]+", "_", self.arm.name).strip("._")[:60]
        return f"{readable}-{self.fingerprint}"


@dataclasses.dataclass(frozen=True)
class Plan:
    arms: list[Checked]
    skipped: list[str]
    # Each file as it was read, once, under its `source_key`.
    sources: dict[tuple, Any]
    notes: list[str]


def source_key(task: Task, config: RunConfig) -> tuple:
    return tuple(getattr(config, name) for name in (*task.inputs, *task.reading))


def make_plan(
    task: Task,
    arms: Sequence[Arm],
    typed: Mapping[str, Any],
    recipe: Mapping[str, Any],
    given: Mapping[str, Any],
) -> Plan:
    """`given` has the inputs that are in memory."""
    plan, kept, unused = Plan([], [], {}, []), dict[str, Arm](), []
    errors: list[UserError] = []
    for arm in arms:
        try:
            # A flag that means nothing to this arm may be meant for another.
            values = {**task.for_ablations, **recipe, **typed, **arm.changes}
            names = task.config_for(values).names()
            config, dropped = start.create_config(
                task, {}, {n: values[n] for n in values if n in names}
            )
            dropped |= {
                name: "this arm's model and optimizer" for name in values if name not in names
            }
            key = source_key(task, config)
            if key not in plan.sources:
                plan.sources[key] = start.read(task, config, given)
            problem, record = start.prepare(task, config, plan.sources[key])
        except UserError as error:
            errors.append(error)
            plan.skipped.append(f"Skipped {arm.name}: {error}")
            continue
        unused.append(dropped)
        fingerprint = _fingerprint(task, record)
        if fingerprint in kept:
            why = "".join(
                f" --{n} has no effect with {dropped[n]}." for n in arm.changes if n in dropped
            )
            plan.skipped.append(
                f"Skipped {arm.name}: it is the same as {kept[fingerprint].name}.{why}"
            )
            continue
        kept[fingerprint] = arm
        plan.arms.append(Checked(arm, config, record, fingerprint))
        for name in (n for n in arm.changes if n in dropped and n not in arm.labels):
            note(f"Dropped --{name} of {arm.name}: it has no effect with {dropped[name]}.")
        plan.notes[:] = plan.notes or problem.notes
    if not plan.arms:
        raise errors[0]
    for name in (name for name in typed if all(name in arm.changes for arm in arms)):
        note(f"Dropped --{name}={spell(typed[name])}: every arm sets its own.")
    for name in set.intersection(*map(set, unused)):
        if name in typed:
            raise UserError(
                f"--{name} has no effect in any arm, as with {unused[0][name]}. Leave it out."
            )
        if name in recipe:
            note(f"Dropped --{name} of the flag file: it has no effect with {unused[0][name]}.")
    return plan


def _fingerprint(task: Task, record: dict[str, Any]) -> str:
    """Settings at their default are left out, so that a new flag does not make old arms new."""
    defaults = {name: spell(value) for name, value in vars(task.config()).items()}
    special = sorted(
        (n, v) for n, v in identity(record).items() if v != defaults.get(n) or n == "model"
    )
    return hashlib.sha256(repr(special).encode()).hexdigest()[:10]
