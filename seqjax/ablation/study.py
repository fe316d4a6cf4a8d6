"""An ablation from start to end. Running it again does only what is missing."""

import dataclasses
import functools
import shlex
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqjax.ablation.config import AblationConfig, checked_arms
from seqjax.ablation.plan import Checked, Plan, make_plan
from seqjax.ablation.ranking import DIVERGED, ArmRuns
from seqjax.ablation.results import Results, require_place_for_results
from seqjax.ablation.sharing import among_hosts
from seqjax.ablation.workers import run_all
from seqjax.base.errors import Interrupted, UserError
from seqjax.base.files import write_text
from seqjax.base.settings import spell
from seqjax.base.terminal import count, note
from seqjax.runs import folder, remote, start
from seqjax.runs.run import Run
from seqjax.runs.workplace import workplace
from seqjax.tasks.table import find_task
from seqjax.tasks.task import Task
from seqjax.training import hosts
from seqjax.training.checkpoints import AFTER_SAVE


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
    settings, inputs = start.with_named_inputs(found, settings)
    given = recipe | settings
    study, every = checked_arms(found, vary, arms, given)
    if "seed" in settings:
        raise UserError("An ablation counts its seeds from 0. Give --seeds=N, not --seed.")
    if "overwrite" in settings:
        raise UserError("In an ablation a changed arm is a new one. Leave out --overwrite.")
    own = {*AblationConfig.names(), "out", "seed", "overwrite"}
    typed, recipe = ({n: v for n, v in part.items() if n not in own} for part in (settings, recipe))

    plan = hosts.raise_on_all_hosts(lambda: make_plan(found, every, typed, recipe, inputs))
    for line in [*plan.notes, *plan.skipped]:
        note(line)
    if study.dry_run:
        print(*(checked.arm.name for checked in plan.arms), sep="\n")
        note(f"{count(len(plan.arms), 'arm')} of {count(study.seeds, 'seed')}; none was trained.")
        return None
    out = str(given.get("out") or "")
    with workplace(out, f"ablate-{found.short_name}") as path:
        place = remote.shown(out, path)
        hosts.raise_on_all_hosts(lambda: require_place_for_results(path, out))
        hosts.raise_on_all_hosts(
            lambda: [_stored(checked, study.seeds, path) for checked in plan.arms]
        )
        again = f"Carry on with the same command and --out={shlex.quote(hosts.gathered(place)[0])}"
        try:
            _train_missing(found, plan, study, path, place)
        except KeyboardInterrupt as error:
            number = getattr(error, "signal_number", signal.SIGINT)
            raise Interrupted(f"Stopped. {again}", number) from None
        except OSError as error:
            raise OSError(f"{error} {again}") from error
        if hosts.index():
            return None
        results = Results([_stored(c, study.seeds, path) for c in plan.arms], path, place)
        command = _command(task, recipe | typed, vary, arms, study)
        results.write(f"seqjax ablate {task}", [*plan.notes, *plan.skipped], command)
    return results


def _run_folders(checked: Checked, seeds: int, path: Path) -> list[Path]:
    """An arm that is already there under another name is still the same arm."""
    home = min(path.glob(f"*-{checked.fingerprint}"), default=path / checked.folder_name)
    return [home / f"seed{seed}" for seed in range(seeds)]


def _train_missing(task: Task, plan: Plan, study: AblationConfig, path: Path, place: str) -> None:
    every = {
        dataclasses.replace(checked.config, seed=seed, out=str(out)): checked.arm.name
        for checked in plan.arms
        for seed, out in enumerate(_run_folders(checked, study.seeds, path))
    }
    ended = [any(Path(c.out, name).exists() for name in ("metrics.json", DIVERGED)) for c in every]
    ended = hosts.gathered(ended)[0]
    missing = {c: every[c] for c, has_ended in zip(every, ended, strict=True) if not has_ended}
    note(f"{count(len(every), 'run')}, {len(missing):,} to train, in {place}")
    run = functools.partial(run_all, task, sources=plan.sources, workers=study.workers)
    for done, (config, failure) in enumerate(among_hosts(list(missing), run), 1):
        if failure:
            write_text(Path(config.out) / DIVERGED, failure + "\n")
            ending = "diverged"
        else:
            metrics = Run(config.out).metrics
            score = metrics["ranked_by"][0]
            ending = f"valid {score} {metrics['valid'][score]:.4g} in {metrics['seconds']:.1f} s"
        note(f"[{done}/{len(missing)}] {missing[config]}, seed {config.seed}: {ending}")
        AFTER_SAVE.get()(Path(config.out))


def _stored(checked: Checked, seeds: int, path: Path) -> ArmRuns:
    """The arm's runs so far. The fingerprint does not show a default that has changed since."""
    folders = _run_folders(checked, seeds, path)
    every = [Run(out) for out in folders if (out / "config.json").exists()]
    for run in every:
        if change := folder.difference(run.record, checked.record, but="seed"):
            raise UserError(
                f"{run.path} has other {change} than its arm. Remove it, and run again."
            )
    return ArmRuns.of(checked.arm.name, checked.arm.labels, every)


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
