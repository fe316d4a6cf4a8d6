"""An ablation from start to end. Running it again does only what is missing."""

import dataclasses
import functools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqjax import runs
from seqjax.ablation.config import AblationConfig, list_arms
from seqjax.ablation.plan import Checked, Plan, make_plan
from seqjax.ablation.ranking import Outcome
from seqjax.ablation.results import Results
from seqjax.ablation.sharing import among_hosts
from seqjax.ablation.workers import run_all
from seqjax.errors import UserError
from seqjax.files import write_text
from seqjax.settings import spell
from seqjax.tasks import Task, find_task
from seqjax.terminal import count, note
from seqjax.training import hosts, remote
from seqjax.training.workplace import workplace

_DIVERGED = "diverged.txt"


def ablate(
    task: str,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    recipe: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Results | None:
    """Trains every arm with every seed, and compares them. A dry run returns None, as does a
    host that does not lead.

    `vary` gives each flag's values and `arms` names sets of flags. `settings` are the flags of
    the base and of the ablation itself; `recipe` holds more of them, as a flag file would.
    """
    found, vary, arms, recipe = find_task(task), vary or {}, arms or {}, dict(recipe or {})
    settings, inputs = runs.with_named_inputs(found, settings)
    given = recipe | settings
    study = AblationConfig(
        **{name: given[name] for name in AblationConfig.names() if name in given}
    )
    if "seed" in settings:
        raise UserError("An ablation counts its seeds from 0. Give --seeds=N, not --seed.")
    if "overwrite" in settings:
        raise UserError("In an ablation a changed arm is a new one. Leave out --overwrite.")
    own = {*AblationConfig.names(), "out", "seed", "overwrite"}
    typed, recipe = ({n: v for n, v in part.items() if n not in own} for part in (settings, recipe))

    every = list_arms(vary, arms, study.one_at_a_time)
    plan = hosts.together(lambda: make_plan(found, every, typed, recipe, inputs))
    for line in [*plan.notes, *plan.skipped]:
        note(line)
    if study.dry_run:
        print(*(checked.arm.name for checked in plan.arms), sep="\n")
        note(f"{count(len(plan.arms), 'arm')} of {count(study.seeds, 'seed')}; none was trained.")
        return None
    out = str(given.get("out") or "")
    with workplace(out, f"ablate-{task}") as path:
        if hosts.gathered((path / "config.json").exists())[0]:
            raise UserError(f"--out={out} is a single run. Give another folder.")
        _train_missing(found, plan, study, path)
        if hosts.index():
            return None
        results = Results([_outcome(checked, study.seeds, path) for checked in plan.arms], path)
        command = _command(task, recipe | typed, vary, arms, study)
        results.write(f"seqjax ablate {task}", [*plan.notes, *plan.skipped], command)
    return results


def _run_folders(checked: Checked, seeds: int, path: Path) -> list[Path]:
    """An arm that is already there under another name is still the same arm."""
    home = min(path.glob(f"*-{checked.fingerprint}"), default=path / checked.folder_name)
    return [home / f"seed{seed}" for seed in range(seeds)]


def _train_missing(task: Task, plan: Plan, study: AblationConfig, path: Path) -> None:
    every = {
        dataclasses.replace(checked.config, seed=seed, out=str(out)): checked.arm.name
        for checked in plan.arms
        for seed, out in enumerate(_run_folders(checked, study.seeds, path))
    }
    ended = [any(Path(c.out, name).exists() for name in ("metrics.json", _DIVERGED)) for c in every]
    ended = hosts.gathered(ended)[0]
    missing = {c: every[c] for c, has_ended in zip(every, ended, strict=True) if not has_ended}
    note(f"{count(len(every), 'run')}, {len(missing):,} to train, in {path}")
    run = functools.partial(run_all, task, sources=plan.sources, workers=study.workers)
    for done, (config, failure) in enumerate(among_hosts(list(missing), run), 1):
        if failure:
            write_text(Path(config.out) / _DIVERGED, failure + "\n")
            ending = "diverged"
        else:
            metrics = runs.Run(config.out).metrics
            score = metrics["ranked_by"][0]
            ending = f"valid {score} {metrics['valid'][score]:.4g} in {metrics['seconds']:.1f} s"
        note(f"[{done}/{len(missing)}] {missing[config]}, seed {config.seed}: {ending}")
        remote.push(Path(config.out))


def _outcome(checked: Checked, seeds: int, path: Path) -> Outcome:
    every = [runs.Run(out) for out in _run_folders(checked, seeds, path)]
    diverged = [run.config.seed for run in every if not run.finished]
    return Outcome(
        checked.arm.name, checked.arm.labels, [run for run in every if run.finished], diverged
    )


def _command(
    task: str,
    base: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    arms: Mapping[str, Mapping[str, Any]],
    study: AblationConfig,
) -> str:
    def flags(values: Mapping[str, Any]) -> list[str]:
        return [f"--{name}={spell(value)}" for name, value in values.items()]

    words = ["seqjax", "ablate", task, *flags(base)]
    words += [
        f"--vary={name}={spell([spell(value) for value in values])}"
        for name, values in vary.items()
    ]
    words += [f"--arm={name}:{shlex.join(flags(values))}" for name, values in arms.items()]
    return shlex.join(
        [*words, f"--seeds={study.seeds}", *["--one_at_a_time"] * study.one_at_a_time]
    )
