"""Tunes each arm with Optuna, on an equal number of trials.

Trials go in rounds, and each sees only the rounds before it. So the outcome does not depend on the
workers, and a search that was killed is simply played again from its trials' folders.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqjax.ablation.plan import Checked, Plan, check_arm, config_of
from seqjax.ablation.space import Space
from seqjax.ablation.trial import Attempt, stops_after
from seqjax.ablation.workers import Watchers
from seqjax.base.errors import UserError
from seqjax.base.settings import spell
from seqjax.base.terminal import note
from seqjax.tasks.task import Task
from seqjax.training import hosts
from seqjax.training.config import RunConfig

FOLDER = "trials"
# No run that is reported has this seed, so a winner's luck stays out of the table.
_SEED = 1000


class Trial(NamedTuple):
    values: dict[str, Any]
    # ok, pruned, diverged, or why it is impossible.
    state: str
    score: float = math.nan
    seconds: float = 0


class Search:
    """One arm's trials."""

    def __init__(self, task: Task, base: Checked, spaces: Mapping[str, Space], trials: int) -> None:
        import optuna

        self.task, self.base, self.arm = task, base, base.arm
        self.spaces = {name: spaces[name] for name in with_effect(task, base, spaces)}
        self.trials: list[Trial] = []
        self.score, self.scored_on = "", None
        first = _first_values(self.spaces, trials)
        is_grid = len(first) == _grid_size(self.spaces)
        self.budget = len(first) * bool(self.spaces) if is_grid else trials
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=2),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        )
        for values in first:
            self.study.enqueue_trial(values)

    @property
    def best(self) -> dict[str, Any] | None:
        """The winning values. None if no trial came to its end."""
        if any(trial.state == "ok" for trial in self.trials):
            return self.trials[self.study.best_trial.number].values
        return None if self.spaces else {}

    def remarks(self) -> list[str]:
        best = self.best or {}
        return [
            f"{self.arm.name}: the best {name}, {value}, lies at the {end} edge of "
            f"{self.spaces[name]}. Widen that range."
            for name, value in best.items()
            if (end := self.spaces[name].edge(value))
        ]

    def ask(self, sources: dict, path: Path) -> Attempt:
        trial = self.study.ask()
        values = {name: _suggested(trial, name, space) for name, space in self.spaces.items()}
        # One fold must do for a trial. The first has learned from no fold's test rows.
        flags = self.base.values | ({"fold": 1} if self.base.configs[1:] else {})
        try:
            values = _with_whole_heads(self.task, flags, values)
            flags |= values
            checked = check_arm(self.task, self.arm, flags, sources, {})
        except UserError as error:
            return Attempt(trial, values, None, 0, str(error))
        config = checked.configs[0].replaced({"seed": _SEED, "out": checked.home(path / FOLDER)})
        return Attempt(trial, values, config, checked.records[0]["settings"].get("epochs") or 0)

    def tell(self, attempt: Attempt, found: dict[str, Any]) -> Trial:
        """`found` is from `Attempt.outcome`."""
        from optuna.trial import TrialState

        self.score = self.score or found["name"]
        if found["state"] == "ok":
            self.scored_on = self.scored_on or found["scored_on"]
            if found["scored_on"] != self.scored_on:
                raise UserError("--tune changes what is scored, so give these flags to --vary.")
            self.study.tell(attempt.trial, found["sign"] * found["score"])
        else:
            self.study.tell(attempt.trial, state=TrialState.PRUNED)
        self.trials.append(Trial(attempt.values, found["state"], found["score"], found["seconds"]))
        return self.trials[-1]


def round_size(trials: int) -> int:
    return max(trials // 6, 2)


def with_effect(task: Task, base: Checked, spaces: Mapping[str, Space]) -> list[str]:
    """The tuned flags that mean something to this arm, with some choice of the others."""
    used: set[str] = set()
    others = [
        {name: value} for name, space in spaces.items() for value in space.choices or [space.high]
    ]
    for choice in [{}, *others]:
        try:
            config = config_of(task, base.values | choice)[0]
        except UserError:
            continue
        used |= {*config.names()} - {*config.unused()}
    return [name for name in spaces if name in used]


def run_trials(
    searches: Sequence[Search],
    size: int,
    sources: dict,
    path: Path,
    train: Callable[[Sequence[RunConfig], Watchers], Any],
) -> None:
    """Until each has used its budget, `size` at a time."""
    while asked := [
        (search, search.ask(sources, path))
        for search in searches
        for _ in range(min(size, search.budget - len(search.trials)))
    ]:
        # Only the leading host has the folders.
        before = hosts.gathered([attempt.outcome() for _, attempt in asked])[0]
        missing = {
            attempt.config.out: (attempt.config, attempt.watcher())
            for (_, attempt), found in zip(asked, before, strict=True)
            if attempt.config and not found["state"]
        }
        list(train([config for config, _ in missing.values()], dict(missing.values())))
        after = hosts.gathered([attempt.outcome() for _, attempt in asked])[0]
        for (_, attempt), found in zip(asked, after, strict=True):
            stops_after(attempt.trial, found["costs"], attempt.epochs)
        for (search, attempt), found in zip(asked, after, strict=True):
            trial = search.tell(attempt, found)
            values = " ".join(f"{name}={spell(value)}" for name, value in trial.values.items())
            score = f"valid {search.score} {trial.score:.4g}"
            ending = {"ok": score, "pruned": f"stopped early at {score}"}.get(trial.state)
            place = f"{len(search.trials)}/{search.budget}"
            note(f"Trial {place} of {search.arm.name}, {values}: {ending or trial.state}")


def winners(searches: Sequence[Search], plan: Plan) -> list[Checked]:
    """Each arm with its best values. One that found none is skipped."""
    found = []
    for search in searches:
        if search.best is None:
            plan.skipped.append(f"Skipped {search.arm.name}: none of its trials came to an end.")
            note(plan.skipped[-1])
            continue
        values = search.base.values | search.best
        dropped = config_of(search.task, values)[1]
        tuned = {name: value for name, value in search.best.items() if name not in dropped}
        arm = dataclasses.replace(search.arm, tuned=tuned)
        found.append(check_arm(search.task, arm, values, plan.sources, {}))
    if not found:
        raise UserError("No trial came to an end. Give --tune other ranges.")
    return found


def _with_whole_heads(task: Task, flags: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Or an arm with heads would lose most of its trials to widths that it cannot have."""
    if not isinstance(hidden := values.get("hidden"), int):
        return values
    config: Any = config_of(task, {n: v for n, v in (flags | values).items() if n != "hidden"})[0]
    heads = 1 if "heads" in config.unused() else config.heads
    return values | {"hidden": max(round(hidden / heads), 1) * heads}


def _suggested(trial: Any, name: str, space: Space) -> Any:
    if space.choices:
        return trial.suggest_categorical(name, space.choices)
    suggest = trial.suggest_int if isinstance(space.low, int) else trial.suggest_float
    return space.rounded(suggest(name, space.low, space.high, log=space.log))


def _grid_size(spaces: Mapping[str, Space]) -> int:
    """0 if there is a range."""
    return math.prod(len(space.choices) for space in spaces.values())


def _first_values(spaces: Mapping[str, Space], trials: int) -> list[dict[str, Any]]:
    """The whole grid if the budget allows, or else a Latin hypercube to start from."""
    if 0 < _grid_size(spaces) <= trials:
        grid = itertools.product(*(space.choices for space in spaces.values()))
        return [dict(zip(spaces, values, strict=True)) for values in grid]
    count, rng = min(max(trials // 3, 4), trials), np.random.default_rng(0)
    # The first flag goes from its middle outwards, so that early trials set a fair bar.
    shares = np.array(sorted((np.arange(count) + 0.5) / count, key=lambda s: abs(s - 0.5)))
    columns = [shares, *(rng.permutation(shares) for _ in range(len(spaces) - 1))]
    return [
        {name: space.at(share) for (name, space), share in zip(spaces.items(), row, strict=True)}
        for row in np.transpose(columns).tolist()
    ]
