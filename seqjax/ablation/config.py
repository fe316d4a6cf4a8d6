"""Settings of an ablation, and the arms that they describe."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from seqjax.ablation.space import Space, as_texts
from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, setting, spell
from seqjax.tasks.task import Task

_OF_A_RUN = ("seed", "out", "overwrite")


class AblationConfig(Settings):
    title = "Ablation"

    seeds: int = setting(
        3, "Runs of each arm, with seeds counted from 0.", at_least=1, at_most=1000
    )
    one_at_a_time: bool = setting(
        False, "Change one flag at a time from the base, not the full grid."
    )
    trials: int = setting(
        10, "With --tune: the values to try in each arm.", at_least=2, at_most=1000
    )
    workers: int | None = setting(None, "Runs at a time; one for each core or device.", at_least=1)
    together: int | None = setting(
        None,
        "Runs that differ only in numbers, to train in one program; 16 on a GPU or TPU if --hidden "
        "is at most 128, and otherwise 1.",
        at_least=1,
        at_most=256,
    )
    dry_run: bool = setting(False, "Check and list the arms, and train nothing.")


@dataclasses.dataclass(frozen=True)
class Arm:
    # What sets it apart, as text: its name under "arm", and each varied flag.
    labels: dict[str, str]
    changes: dict[str, Any]
    tuned: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return " ".join(v if k == "arm" else f"{k}={v}" for k, v in self.labels.items()) or "base"


def checked_arms(
    task: Task,
    vary: Mapping[str, Sequence[Any]],
    named: Mapping[str, Mapping[str, Any]],
    tune: Mapping[str, Any],
    given: Mapping[str, Any],
) -> tuple[AblationConfig, list[Arm], dict[str, Space]]:
    """`given` has the ablation's own settings and those of the base, which are the task's."""
    own = {name: given[name] for name in AblationConfig.names() if name in given}
    study = AblationConfig(**own)
    arms = list_arms(vary, named, study.one_at_a_time)
    base = {name: value for name, value in given.items() if name not in own}
    tuned = ({name: value} for name in tune for value in as_texts(tune[name]))
    config = task.config_for(base, *(arm.changes for arm in arms), *tuned)
    for values in (base, *(arm.changes for arm in arms)):
        for name, value in values.items():
            config.check_value(name, value)
    if "trials" in own and not tune:
        raise UserError("--trials has no effect without --tune. Leave it out.")
    for name in tune:
        if name in (*_OF_A_RUN, *task.inputs, *task.reading, "metric", "folds", "fold"):
            raise UserError(f"--{name} cannot be tuned: its trials could not be compared.")
        if any(name in arm.changes for arm in arms):
            raise UserError(f"--{name} is both tuned and set by an arm. Keep one.")
    return study, arms, {name: Space.of(config, name, tune[name]) for name in tune}


def list_arms(
    vary: Mapping[str, Sequence[Any]], named: Mapping[str, Mapping[str, Any]], one_at_a_time: bool
) -> list[Arm]:
    """Every named arm, crossed with the varied flags."""
    changed = {*vary, *(name for flags in named.values() for name in flags)}
    for name in changed.intersection(_OF_A_RUN):
        raise UserError(
            f"--{name} cannot differ between arms." + " Use --seeds." * (name == "seed")
        )
    for name, values in vary.items():
        if isinstance(values, str) or not len(values):
            raise UserError(f"--vary={name} needs a list of values, as in --vary=model=gru,lstm.")
        for arm in (arm for arm, flags in named.items() if name in flags):
            raise UserError(f"The arm {arm} sets --{name}, which --vary would override. Keep one.")
    if one_at_a_time:
        points = [{}, *({name: value} for name, values in vary.items() for value in values)]
    else:
        points = [
            dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())
        ]
    bases: list[tuple[dict[str, str], Mapping[str, Any]]] = [
        ({"arm": n}, f) for n, f in named.items()
    ]
    return [
        Arm(label | {name: spell(value) for name, value in point.items()}, {**flags, **point})
        for label, flags in bases or [({}, {})]
        for point in points
    ]
