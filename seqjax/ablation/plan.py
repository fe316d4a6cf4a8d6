"""Checks every arm before any is trained, and gives each its folder."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqjax.ablation.config import Arm
from seqjax.base.errors import UserError
from seqjax.base.settings import spell
from seqjax.base.terminal import note
from seqjax.data.config import FoldsConfig
from seqjax.runs import start
from seqjax.runs.folder import identity
from seqjax.tasks.task import Task
from seqjax.training.config import RunConfig

# The pattern of an arm's or a trial's folder.
FINGERPRINTED = "*-" + "[0-9a-f]" * 10


@dataclasses.dataclass(frozen=True)
class Checked:
    arm: Arm
    # All its flags, those without effect included.
    values: dict[str, Any]
    # One for each fold.
    configs: list[RunConfig]
    # What config.json will say of its runs, and a hash of that: change any and it is a new arm.
    records: list[dict[str, Any]]
    fingerprint: str
    # The flags without effect, with the reasons, and what the task says of its data.
    dropped: dict[str, str]
    notes: list[str]

    def home(self, path: Path) -> Path:
        """An arm that is already there under another name is still the same arm."""
        readable = re.sub(r"[^A-Za-z0-9.=]+", "_", self.arm.name).strip("._")[:60]
        new = path / f"{readable}-{self.fingerprint}"
        return min(path.glob(f"*-{self.fingerprint}"), default=new)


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
            values = {**task.for_ablations, **recipe, **typed, **arm.changes}
            checked = check_arm(task, arm, values, plan.sources, given)
        except UserError as error:
            errors.append(error)
            plan.skipped.append(f"Skipped {arm.name}: {error}")
            continue
        dropped, fingerprint = checked.dropped, checked.fingerprint
        unused.append(dropped)
        if fingerprint in kept:
            why = "".join(
                f" --{n} has no effect with {dropped[n]}." for n in arm.changes if n in dropped
            )
            plan.skipped.append(
                f"Skipped {arm.name}: it is the same as {kept[fingerprint].name}.{why}"
            )
            continue
        kept[fingerprint] = arm
        plan.arms.append(checked)
        for name in (n for n in arm.changes if n in dropped and n not in arm.labels):
            note(f"Dropped --{name} of {arm.name}: it has no effect with {dropped[name]}.")
        plan.notes[:] = plan.notes or checked.notes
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


def config_of(task: Task, values: Mapping[str, Any]) -> tuple[RunConfig, dict[str, str]]:
    """A flag that means nothing to this arm is dropped, since it may be meant for another."""
    names = task.config_for(values).names()
    config, dropped = start.create_config(task, {}, {n: values[n] for n in values if n in names})
    return config, dropped | {n: "this arm's model and optimizer" for n in values if n not in names}


def check_arm(
    task: Task, arm: Arm, values: dict[str, Any], sources: dict, given: Mapping[str, Any]
) -> Checked:
    """Reads its files into `sources`, unless they are there."""
    config, dropped = config_of(task, values)
    if (key := source_key(task, config)) not in sources:
        sources[key] = start.read(task, config, given)
    folds = isinstance(config, FoldsConfig) and not config.fold and config.folds or 0
    configs = [config.replaced({"fold": 1}) if folds else config]
    problem, record = start.prepare(task, configs[0], sources[key])
    # Folds are pooled, so they must agree in what they learn and are ranked by.
    pinned = {n: v for n, v in record["settings"].items() if n in ("metric", "loss")}
    configs += [config.replaced(pinned | {"fold": fold}) for fold in range(2, folds + 1)]
    records = [record, *(start.prepare(task, each, sources[key])[1] for each in configs[1:])]
    return Checked(
        arm, values, configs, records, _fingerprint(task, records), dropped, problem.notes
    )


def _fingerprint(task: Task, records: list[dict[str, Any]]) -> str:
    """Settings at their default are left out, so that a new flag does not make old arms new."""
    defaults = {name: spell(value) for name, value in vars(task.config()).items()}
    special = sorted(
        (n, v)
        for record in records
        for n, v in identity(record).items()
        if v != defaults.get(n) or n == "model"
    )
    return hashlib.sha256(repr(special).encode()).hexdigest()[:10]
