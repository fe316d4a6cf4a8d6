"""From settings to a finished run, for any task."""

import dataclasses
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from seqjax.base import user_code
from seqjax.base.errors import Diverged, Interrupted, UserError, listing
from seqjax.base.files import digest, write_checksums, write_json
from seqjax.base.settings import spell
from seqjax.base.terminal import note
from seqjax.cells.config import BUILT_IN, CELLS
from seqjax.cells.table import find_cell
from seqjax.data.config import FoldsConfig
from seqjax.data.sources import absolute
from seqjax.layers.recurrent import Recurrent
from seqjax.report import example_scores, plots
from seqjax.report.outcome import Outcome
from seqjax.report.page import write_page
from seqjax.report.run import learning_curves, read_history, score_table
from seqjax.report.tables import ResultTable
from seqjax.runs import folder, remote
from seqjax.runs.run import Run
from seqjax.runs.sizing import prepare_sized
from seqjax.runs.workplace import workplace
from seqjax.scan.check import check_cell
from seqjax.tasks.table import TASKS, find_task
from seqjax.tasks.task import Problem, Task
from seqjax.training import devices, hosts
from seqjax.training.config import RunConfig
from seqjax.training.loop import fitting_weights
from seqjax.training.optimizers import Optimizer
from seqjax.training.weights import split

IN_MEMORY = "<in memory>"
_EXAMPLES, _ROWS = 3, 16
# Users may edit results, and checkpoints have checksums of their own.
_UNCHECKED = (
    *("forecast.csv", "series_scores.csv", "samples.txt", "translations.txt", "references.txt"),
    *("refit", "members"),
)


def train(task: str, **settings: Any) -> Run:
    """Runs a task. The settings are its flags; a file may also be a DataFrame or a list."""
    found = find_task(task)
    settings, given = with_named_inputs(found, settings)
    return start(found, create_config(found, settings, {})[0], given)


def create_config(
    task: Task, typed: Mapping[str, Any], recipe: Mapping[str, Any]
) -> tuple[RunConfig, dict[str, str]]:
    """As `Settings.create`, with the user's options and the architecture of --init_from."""
    values = {**recipe, **typed}
    config = task.config_for(values)
    if not values.get("init_from"):
        return config.create(typed, recipe)
    run = Run(values["init_from"])
    taken = task.architecture
    if run.task.name == "lm" and task.from_lm is not None:
        if run.config.model not in BUILT_IN:
            raise UserError(
                f"--init_from needs a language model of a built-in cell, not {run.config.model}."
            )
        taken = task.from_lm
    elif run.task.name != task.name and (task.name in TASKS or run.task.name in TASKS):
        raise UserError(f"--init_from is a run of {run.task.name}, not of {task.name}.")
    if "model" in run.own_code and "model" not in values:
        raise UserError(
            f"--init_from uses your own code. Name it again: --model={run.config.model}"
        )
    stored = {n: v for n, v in vars(run.config).items() if n in taken and n not in run.own_code}
    if values.get("parameters") and "hidden" in taken:
        raise UserError("--init_from sets the size. Leave out --parameters.")

    def require_same(name: str, value: Any) -> None:
        if value != stored.get(name, value):
            raise UserError(
                f"--{name} is {spell(stored[name]) or 'empty'} in the run of --init_from. Leave "
                "out one of the two flags."
            )

    # First, since the run's other settings may make no sense with another model.
    require_same("model", values.get("model", stored.get("model")))
    made, dropped = config.create(typed, stored | dict(recipe))
    for name in (name for name in stored if name not in dropped):
        require_same(name, getattr(made, name))
    return made, {name: why for name, why in dropped.items() if name in recipe}


def with_named_inputs(task: Task, settings: Mapping[str, Any]) -> tuple[dict, dict]:
    """The settings as a config takes them, and the inputs themselves. None is no input."""
    inputs = *task.inputs, "init_from"
    given = {name: settings[name] for name in inputs if settings.get(name) is not None}
    others = {name: value for name, value in settings.items() if name not in inputs}
    return others | names_of(given), given


def names_of(given: Mapping[str, Any]) -> dict[str, str]:
    """What a config holds for each input."""
    return {
        name: os.fspath(data) if isinstance(data, str | os.PathLike) else IN_MEMORY
        for name, data in given.items()
    }


def read(task: Task, config: RunConfig, given: Mapping[str, Any]) -> Any:
    """Inputs that are in memory are taken from `given`."""
    named = {name: getattr(config, name) for name in task.inputs}
    return task.code.read(
        config, **{n: given[n] if v == IN_MEMORY else v for n, v in named.items()}
    )


def prepare(task: Task, config: RunConfig, source: Any) -> tuple[Problem, dict[str, Any]]:
    """Makes every check that can precede training. Returns the problem, and the run's record."""
    if hasattr(config, "block") and user_code.is_user_code(config.model):
        config = config.filled(block=getattr(user_code.load(config.model), "block", None))
    elif hasattr(config, "block") and config.model in BUILT_IN:
        config = config.filled(
            block=find_cell(config.model).block if config.model in CELLS else "residual"
        )
    places = {name: absolute(getattr(config, name)) for name in (*task.inputs, "init_from")}
    # A run is known by its inputs' content, not by their names. So each gets a hash, if only "".
    hashes = dict.fromkeys(places, "")
    if config.init_from:
        run = Run(config.init_from)
        if not run.metrics["epochs"]:
            raise UserError(f"--init_from is a run of {run.config.model}, which trains no weights.")
        config = config.replaced({"init_from": run.path})
        hashes["init_from"] = digest(run.path / "metrics.json")
    if isinstance(config, FoldsConfig) and config.folds and not config.fold:
        raise UserError("seqjax ablate runs all --folds. For just one, give --fold too.")
    is_sized = getattr(config, "parameters", None)
    problem = prepare_sized(task, config, source) if is_sized else task.code.prepare(config, source)
    assert not problem.config.unresolved(), f"prepare() left {listing(problem.config.unresolved())}"
    _check_model(task, problem)
    named = {"task": task.name} | {
        n: v for n, v in vars(config).items() if n in ("model", "optimizer")
    }
    resolved, code = problem.config.replaced(places), user_code.fingerprints(named)
    return problem, folder.make_record(task.name, resolved, hashes | problem.hashes, code)


def _check_model(task: Task, problem: Problem) -> None:
    """Training would find these mistakes too, but only after --overwrite had removed a run."""
    config = problem.config
    if user_code.is_user_code(getattr(config, "optimizer", "")):
        Optimizer.of(config).transformation({}, np.float32(config.learning_rate))
    is_own = user_code.is_user_code(config.model) or task.name not in TASKS
    is_started = config.init_from and Run(config.init_from).task.name == task.name
    if not ((is_own or is_started) and hasattr(task.code, "make_model")):
        return
    split(model := task.code.make_model(problem))
    if is_started:
        fitting_weights(model, config.init_from)
    for _, stack in nnx.iter_graph(model) if user_code.is_user_code(config.model) else ():
        for layer in stack.traces if isinstance(stack, Recurrent) else ():
            check_cell(stack.cell, layer.features, stack.hidden)


def checked(
    task: Task, config: RunConfig, given: Mapping[str, Any]
) -> tuple[Problem, dict[str, Any]]:
    """`given` stands in for the config's inputs. The source is freed before training."""
    config = config.replaced(names_of(given))
    return hosts.raise_on_all_hosts(lambda: prepare(task, config, read(task, config, given)))


def preview(task: Task, config: RunConfig) -> Iterator[ResultTable]:
    """Makes every check, and shows a few training examples."""
    problem = checked(task, config, {})[0]
    for line in problem.notes:
        note(line)
    for table in task.code.preview(problem, _EXAMPLES):
        if (hidden := len(table.rows) - _ROWS) > 1:
            gap = [f"({hidden:,} more)", *[""] * len(table.header[1:])]
            table = dataclasses.replace(
                table, rows=[*table.rows[: _ROWS // 2], gap, *table.rows[-_ROWS // 2 :]]
            )
        yield table


def start(task: Task, config: RunConfig, given: Mapping[str, Any] | None = None) -> Run:
    """Trains a run, or carries it on."""
    began = time.monotonic()
    return execute(task, *checked(task, config, given or {}), began)


def execute(task: Task, problem: Problem, record: dict[str, Any], began: float) -> Run:
    """On a host that does not lead, the run that is returned has no folder."""
    config, machine = problem.config, devices.describe()
    if any(other != folder.identity(record) for other in hosts.gathered(folder.identity(record))):
        raise UserError("The hosts differ in their flags or their data. Give all the same.")

    def files_of(name: str) -> tuple[str, ...]:
        return TASKS.get(name, task).code.FILES

    with workplace(config.out, task.short_name) as path:
        hosts.raise_on_all_hosts(
            lambda: folder.claim(path, record, machine, config.overwrite, files_of)
        )
        run = Run(path, config.model, task.name, getattr(config, "optimizer", ""))
        run.place = remote.shown(config.out, path)
        if hosts.gathered(run.finished)[0]:
            note(f"{run.place} is already finished, so nothing was trained or written.")
            return run
        for line in problem.notes:
            note(line)
        spread = f" on {machine['hosts']} hosts" if machine["hosts"] > 1 else ""
        note(f"Running on {machine['count']} x {machine['kind']}{spread}, in {run.place}")
        plots.warm_up()
        # A run that is carried on also counts the epochs that it has behind it.
        began -= max(read_history(path).get("seconds", []), default=0)
        outcome = _trained(task, problem, run)
        metrics = outcome.metrics() | {"higher_is_better": config.higher_is_better()}
        curves = learning_curves(read_history(path), metrics["best_epoch"])
        shown = [score_table(config.model, metrics, task.shown), curves, *outcome.shown]
        title = (
            f"seqjax {task.short_name}: {config.model} on {Path(config.data).name or 'its data'}"
        )
        write_page(path / "report.html", title, problem.notes, shown, run.command())
        example_scores.save(path, outcome.example_scores)
        write_checksums(path, set(task.code.FILES) - set(_UNCHECKED))
        write_json(path / "metrics.json", metrics | {"seconds": round(time.monotonic() - began, 2)})
        run.is_new = True
    return run


def _trained(task: Task, problem: Problem, run: Run) -> Outcome:
    try:
        return task.code.train(problem, run.path)
    except Diverged as error:
        raise Diverged(f"{error} The last good checkpoint is in {run.place}.") from None
    except Interrupted as error:
        own = (f"--{flag}={name}" for flag, name in run.own_code.items())
        again = shlex.join(["seqjax", "resume", run.place, *own])
        again = again if hosts.count() == 1 else "the same command on every host"
        raise Interrupted(f"{error} Carry on with: {again}", error.signal_number) from None
