"""An ablation from start to end. Running it again does only what is missing."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqjax.ablation import grouping, tuning, workers
from seqjax.ablation.arms import DIVERGED, ArmRuns
from seqjax.ablation.config import AblationConfig, checked_arms
from seqjax.ablation.plan import Checked, Plan, make_plan
from seqjax.ablation.results import Results, other_differences, require_place_for_results
from seqjax.ablation.sharing import among_hosts
from seqjax.ablation.space import Space
from seqjax.base.errors import Interrupted, UserError, signal_of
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
from seqjax.training.config import RunConfig


def ablate(
    task: str,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    tune: Mapping[str, str | Sequence[Any]] | None = None,
    recipe: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Results | None:
    """Trains every arm with every seed, and compares them. A dry run returns None, as does a
    host that does not lead.

    `vary` gives each flag's values and `arms` names sets of flags. `tune` gives each flag's
    choices, or its range as "LOW..HIGH". `settings` are the flags of the base and of the ablation
    itself; `recipe` holds more of them, as a flag file would.
    """
    found, vary, arms, recipe = find_task(task), vary or {}, arms or {}, dict(recipe or {})
    settings, inputs = start.with_named_inputs(found, settings)
    given = recipe | settings
    study, every, spaces = checked_arms(found, vary, arms, tune or {}, given)
    for name in spaces.keys() & settings.keys():
        raise UserError(f"--{name} is both given and tuned. Keep one.")
    if "seed" in settings:
        raise UserError("An ablation counts its seeds from 0. Give --seeds=N, not --seed.")
    if "overwrite" in settings:
        raise UserError("In an ablation a changed arm is a new one. Leave out --overwrite.")
    own = {*AblationConfig.names(), "out", "seed", "overwrite"}
    typed, recipe = ({n: v for n, v in part.items() if n not in own} for part in (settings, recipe))

    # Other flags are judged by a model and an optimizer that will be tried, not by the default.
    recipe |= {n: s.choices[0] for n, s in spaces.items() if n in ("model", "optimizer")}
    plan = hosts.raise_on_all_hosts(lambda: make_plan(found, every, typed, recipe, inputs))
    for line in [*plan.notes, *plan.skipped]:
        note(line)
    searches = [tuning.Search(found, arm, spaces, study.trials) for arm in plan.arms if spaces]
    for name in (name for name in spaces if not any(name in s.spaces for s in searches)):
        raise UserError(f"--{name} has no effect in any arm, so it cannot be tuned.")
    if study.dry_run:
        print(*(checked.arm.name for checked in plan.arms), sep="\n")
        note(f"{count(len(plan.arms), 'arm')} of {count(study.seeds, 'seed')}; none was trained.")
        return None
    out = str(given.get("out") or "")
    with workplace(out, f"ablate-{found.short_name}") as path:
        place = remote.shown(out, path)
        hosts.raise_on_all_hosts(lambda: require_place_for_results(path, out))
        again = f"Carry on with the same command and --out={shlex.quote(hosts.gathered(place)[0])}"
        try:
            trained = _train(found, plan, searches, study, path, place)
        except KeyboardInterrupt as error:
            raise Interrupted(f"Stopped. {again}", signal_of(error)) from None
        except OSError as error:
            raise OSError(f"{error} {again}") from error
        if hosts.index():
            return None
        stored = [_stored(checked, study.seeds, path) for checked in trained]
        results = Results(stored, path, place, [search for search in searches if search.spaces])
        named = [*spaces, *(name for arm in every for name in arm.changes)]
        others = other_differences([arm.runs[0] for arm in stored if arm.seeds], named)
        command = _command(task, recipe | typed, vary, arms, spaces, study)
        results.write(f"seqjax ablate {task}", [*plan.notes, *plan.skipped, *others], command)
    return results


def _train(
    task: Task,
    plan: Plan,
    searches: list[tuning.Search],
    study: AblationConfig,
    path: Path,
    place: str,
) -> list[Checked]:
    """Returns the arms as they were trained, with their tuned values."""
    arms, size = plan.arms, tuning.round_size(study.trials)
    jobs = sum(max(study.seeds * len(arm.configs), size * bool(searches)) for arm in arms)
    if not study.together and grouping.is_by_default([arm.configs[0] for arm in arms]):
        note(f"{grouping.RULE} --together=1 turns that off.")
    with workers.started(task, plan.sources, study, jobs) as run_all:

        def train(configs: Sequence[RunConfig], watchers: workers.Watchers) -> workers.Ended:
            for config, failure in among_hosts(configs, lambda some: run_all(some, watchers)):
                if failure:
                    write_text(Path(config.out) / DIVERGED, failure + "\n")
                AFTER_SAVE.get()(Path(config.out))
                yield config, failure

        if searches:
            note(f"{count(sum(search.budget for search in searches), 'trial')} first, in {place}")
            tuning.run_trials(searches, size, plan.sources, path, train)
            arms = tuning.winners(searches, plan)
        hosts.raise_on_all_hosts(lambda: [_stored(checked, study.seeds, path) for checked in arms])
        missing = _missing(arms, study.seeds, path, place)
        for done, (config, failure) in enumerate(train(list(missing), {}), 1):
            ending = "diverged" if failure else _ending(Run(config.out).metrics)
            note(f"[{done}/{len(missing)}] {missing[config]}, seed {config.seed}: {ending}")
    return arms


def _runs(checked: Checked, seeds: int, path: Path) -> Iterator[tuple[RunConfig, dict[str, Any]]]:
    """Each run's config, and the record that it should have."""
    home = checked.home(path)
    for fold, (config, record) in enumerate(zip(checked.configs, checked.records, strict=True), 1):
        within = home / f"fold{fold}" if len(checked.configs) > 1 else home
        for seed in range(seeds):
            yield config.replaced({"seed": seed, "out": within / f"seed{seed}"}), record


def _missing(arms: list[Checked], seeds: int, path: Path, place: str) -> dict[RunConfig, str]:
    """The runs that have not ended, each with its name."""
    every = {
        config: checked.arm.name
        + f", fold {getattr(config, 'fold', 0)}" * (len(checked.configs) > 1)
        for checked in arms
        for config, _ in _runs(checked, seeds, path)
    }
    ended = [any(Path(c.out, name).exists() for name in ("metrics.json", DIVERGED)) for c in every]
    ended = hosts.gathered(ended)[0]
    missing = {c: every[c] for c, has_ended in zip(every, ended, strict=True) if not has_ended}
    note(f"{count(len(every), 'run')}, {len(missing):,} to train, in {place}")
    return missing


def _ending(metrics: dict[str, Any]) -> str:
    score = metrics["ranked_by"][0]
    return f"valid {score} {metrics['valid'][score]:.4g} in {metrics['seconds']:.1f} s"


def _stored(checked: Checked, seeds: int, path: Path) -> ArmRuns:
    """The arm's runs so far. The fingerprint does not show a default that has changed since."""
    every = []
    for config, record in _runs(checked, seeds, path):
        if Path(config.out, "config.json").exists():
            every.append(run := Run(config.out))
            if change := folder.difference(run.record, record, but="seed"):
                raise UserError(
                    f"{run.path} has other {change} than its arm. Remove it, and run again."
                )
    arm = checked.arm
    return dataclasses.replace(ArmRuns.of(arm.name, arm.labels, every), tuned=arm.tuned)


def _command(
    task: str,
    base: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    arms: Mapping[str, Mapping[str, Any]],
    spaces: Mapping[str, Space],
    study: AblationConfig,
) -> str:
    def flags(values: Mapping[str, Any]) -> list[str]:
        return [f"--{name}={spell(value)}" for name, value in values.items()]

    words = ["seqjax", "ablate", task, *flags({n: v for n, v in base.items() if n not in spaces})]
    words += [
        f"--vary={name}={spell([spell(value) for value in values])}"
        for name, values in vary.items()
    ]
    words += [f"--arm={name}:{shlex.join(flags(values))}" for name, values in arms.items()]
    words += [f"--tune={name}={space}" for name, space in spaces.items()]
    words += [f"--trials={study.trials}"] * bool(spaces)
    return shlex.join(
        [*words, f"--seeds={study.seeds}", *["--one_at_a_time"] * study.one_at_a_time]
    )
