"""Starting, resuming and opening runs, for any task."""

import dataclasses
import functools
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.cells.config import is_own_cell
from seqjax.cells.table import cell_fingerprint, find_cell
from seqjax.data.sources import absolute
from seqjax.data.texts import read_rows
from seqjax.errors import Diverged, Interrupted, Unfinished, UserError
from seqjax.files import explaining_damage, read_json, verify_checksums, write_checksums, write_json
from seqjax.report import plots
from seqjax.report.outcome import Outcome
from seqjax.report.page import write_page
from seqjax.report.run import learning_curves, read_history, score_table
from seqjax.report.tables import Table
from seqjax.scan.check import check_shapes
from seqjax.settings import spell, split_list
from seqjax.tasks import Task, find_task
from seqjax.terminal import note
from seqjax.training import devices, folder, hosts, remote
from seqjax.training.config import RunConfig
from seqjax.training.workplace import workplace

IN_MEMORY = "<in memory>"
# Users may edit the first four, and a refit's checkpoints have checksums of their own.
_UNCHECKED = ("forecast.csv", "samples.txt", "translations.txt", "references.txt", "refit")


class Run:
    """A run folder. `model` is needed only to use a run of your own cell: FILE.py:NAME."""

    def __init__(self, path: str | Path, model: str = "") -> None:
        # Where its user knows it to be. For an address, `path` is a local copy.
        self.place, self._model = os.fspath(path), model
        self.path = remote.on_this_disk(self.place)
        self.record = folder.read_record(self.path)
        # Whether this object's own call trained it.
        self.is_new = False
        self.task = find_task(self.record["task"])
        for name in self.record["settings"].keys() - set(self.task.config.names()):
            raise UserError(f"{self.place} has a setting {name}, which this seqjax does not know.")
        self.config = self.task.config(**self.record["settings"])

    def __repr__(self) -> str:
        return f"Run({self.place!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        if not self.finished:
            raise Unfinished(self.place)
        with self._reading():
            return read_json(self.path / "metrics.json")

    def table(self) -> Table:
        return score_table(self.config.model, self.metrics, self.task.shown)

    def predict(self, data: Any = None, **options: Any) -> Any:
        if data is None and "prompt" not in self.task.options:
            raise UserError("Give the file with --data=FILE.")
        options, predictor = self._checked(options), self._predictor
        keep = _names(options.pop("keep", ()))
        if "text" not in self.task.options:
            return predictor.predict(data, keep=keep, **options)
        encoding, asked = options.pop("encoding"), _names(options.pop("text", ()))
        if data is None:
            return predictor.predict(None, **options)
        # A translator's longest column may well be the translation.
        by_size = self.task.name != "translate"
        texts, kept = read_rows(data, encoding, asked, predictor.text_columns, by_size, keep)
        result = predictor.predict(texts, **options)
        if keep:
            result = _beside(kept, result)
        if isinstance(result, pd.DataFrame) and isinstance(data, pd.Series | pd.DataFrame):
            result.index = data.index
        return result

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        return self._predictor.evaluate(data, **self._checked(options))

    def resume(self, data: Any = None, **others: Any) -> "Run":
        """Carries on where training stopped. The arguments say where the same files are now."""
        given = {name: v for name, v in {"data": data, **others}.items() if v is not None}
        for name in given.keys() - set(self.task.inputs):
            raise UserError(f"A run of {self.task.name} has no --{name}.")
        if self.finished:
            self._require_same_data(given)
            note(f"{self.place} is already finished, so nothing was trained or written.")
            return self
        for name in set(self.task.inputs) - given.keys():
            if getattr(self.config, name) == IN_MEMORY:
                raise UserError(f"{self.path} was trained on {name} in memory. Give it again.")
        config = dataclasses.replace(self._usable_config(), out=self.place)
        return start(self.task, config, given)

    def _require_same_data(self, given: dict[str, Any]) -> None:
        """A finished run may have outlived its files. Those that can be read must be its own."""
        config = self.config.replaced(names_of(given))
        places = [getattr(config, name) for name in self.task.inputs if name not in given]
        if IN_MEMORY in places or not (given or all(Path(p).exists() for p in places)):
            return
        config = dataclasses.replace(config, model=self._usable_config().model)
        hashes = prepare(self.task, config, read(self.task, config, given))[1]["hashes"]
        if hashes != self.record["hashes"]:
            raise UserError(
                f"{self.place} is finished, and was trained on other data. To use it on this, "
                "give the command predict. To learn from this, train a new run."
            )

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        for name in options.keys() - set(self.task.options):
            raise UserError(f"--{name} has no effect on a run of {self.task.name}. Leave it out.")
        # A new file is read in its own right, whatever the training file's encoding was.
        return {"encoding": "utf-8"} | options

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with explaining_damage(self.place):
                yield
        except Unfinished:
            raise Unfinished(self.place) from None

    @functools.cached_property
    def _predictor(self) -> Any:
        with self._reading():
            verify_checksums(self.path)
            predictor = self.task.code.Predictor(self._usable_config(), self.path)
        if not self.finished:
            note(f"{self.path} is not finished, so these are its best weights so far.")
        return predictor

    def _usable_config(self) -> RunConfig:
        """Opening a folder never runs code, so a user's own cell has to be named again."""
        trained = self.config.model
        if is_own_cell(trained) and not self._model:
            raise UserError(f"{self.path} uses your own cell. Name it again: --model={trained}")
        if cell_fingerprint(self._model or trained) != self.record["hashes"]["model"]:
            raise UserError(
                f"--model={self._model} is not the {trained} that {self.path} was trained with."
            )
        return dataclasses.replace(self.config, model=self._model or trained)


def _names(given: str | Sequence[str]) -> list[str]:
    return split_list(given) if isinstance(given, str) else list(given)


def _beside(kept: pd.DataFrame, result: pd.DataFrame | list[str]) -> pd.DataFrame:
    result = pd.DataFrame({"translation": result}) if isinstance(result, list) else result
    kept = kept.rename(columns=lambda name: f"{name} (input)" if name in result else name)
    return pd.concat([kept.reset_index(drop=True), result], axis=1)


def load(path: str | Path, model: str = "") -> Run:
    """Opens a stored run."""
    return hosts.together(lambda: Run(path, model))


def train(task: str, **settings: Any) -> Run:
    """Runs a task. The settings are its flags; a file may also be a DataFrame or a list."""
    found = find_task(task)
    settings, given = with_named_inputs(found, settings)
    config, _ = found.config.create(settings)
    return start(found, config, given)


def with_named_inputs(task: Task, settings: Mapping[str, Any]) -> tuple[dict, dict]:
    """The settings as a config takes them, and the inputs themselves. None is no input."""
    given = {name: settings[name] for name in task.inputs if settings.get(name) is not None}
    others = {name: value for name, value in settings.items() if name not in task.inputs}
    return others | names_of(given), given


def names_of(given: Mapping[str, Any]) -> dict[str, str]:
    """What a config holds for each input."""
    return {
        name: os.fspath(data) if isinstance(data, str | os.PathLike | Run) else IN_MEMORY
        for name, data in given.items()
    }


def read(task: Task, config: RunConfig, given: Mapping[str, Any]) -> Any:
    """Inputs that are in memory are taken from `given`."""
    named = {name: getattr(config, name) for name in task.inputs}
    return task.code.read(
        config, **{n: given[n] if v == IN_MEMORY else v for n, v in named.items()}
    )


def prepare(task: Task, config: RunConfig, source: Any) -> tuple[Any, dict[str, Any]]:
    """Makes every check that can precede training. Returns the problem, and the run's record."""
    if is_own_cell(config.model):
        check_shapes(find_cell(config.model), config.model)
    problem = task.code.prepare(config, source)
    places: Any = {name: absolute(getattr(config, name)) for name in task.inputs}
    # One hash may stand for several inputs. The others' names must then not count.
    hashes = (
        dict.fromkeys(task.inputs, "") | problem.hashes | {"model": cell_fingerprint(config.model)}
    )
    resolved = dataclasses.replace(problem.config, **places)
    return problem, folder.make_record(task.name, resolved, hashes)


def start(task: Task, config: RunConfig, given: Mapping[str, Any] | None = None) -> Run:
    """Trains a run, or carries it on. `given` stands in for the config's inputs."""
    began, given = time.monotonic(), given or {}
    names: Any = names_of(given)
    config = dataclasses.replace(config, **names)
    # The source is not kept here, so that a large table is freed before training.
    problem, record = hosts.together(lambda: prepare(task, config, read(task, config, given)))
    return execute(task, problem, record, began)


def execute(task: Task, problem: Any, record: dict[str, Any], began: float) -> Run:
    """On a host that does not lead, the run that is returned has no folder."""
    config, machine = problem.config, devices.describe()
    if any(other != folder.identity(record) for other in hosts.gathered(folder.identity(record))):
        raise UserError("The hosts differ in their flags or their data. Give all the same.")
    with workplace(config.out, task.name) as path:
        hosts.together(lambda: folder.claim(path, record, machine, config.overwrite, _files_of))
        run = Run(path, config.model)
        run.place = remote.shown(config.out, path)
        if hosts.gathered(run.finished)[0]:
            note(f"{run.place} is already finished, so nothing was trained or written.")
            return run
        for line in problem.notes:
            note(line)
        spread = f" on {machine['hosts']} hosts" * (machine["hosts"] > 1)
        note(f"Running on {machine['count']} x {machine['kind']}{spread}, in {run.place}")
        plots.warm_up()
        # A run that is carried on also counts the epochs that it has behind it.
        began -= max(read_history(path).get("seconds", []), default=0)
        outcome = _trained(problem, run)
        metrics = outcome.metrics()
        curves = learning_curves(read_history(path), metrics["best_epoch"])
        shown = [score_table(config.model, metrics, task.shown), curves, *outcome.shown]
        title = f"seqjax {task.name}: {config.model} on {Path(config.data).name}"
        write_page(path / "report.html", title, problem.notes, shown, command(run))
        write_checksums(path, set(_files_of(task.name)) - set(_UNCHECKED))
        write_json(path / "metrics.json", metrics | {"seconds": round(time.monotonic() - began, 2)})
        run.is_new = True
    return run


def _files_of(task: str) -> tuple[str, ...]:
    return find_task(task).code.FILES


def _trained(problem: Any, run: Run) -> Outcome:
    model = problem.config.model
    try:
        return run.task.code.train(problem, run.path)
    except Diverged as error:
        raise Diverged(f"{error} The last good checkpoint is in {run.place}.") from None
    except Interrupted as error:
        again = shlex.join(
            ["seqjax", "resume", run.place, *[f"--model={model}"] * is_own_cell(model)]
        )
        again = again if hosts.count() == 1 else "the same command on every host"
        raise Interrupted(f"{error} Carry on with: {again}", error.signal_number) from None


def command(run: Run) -> str:
    """The shell command that gives this run again."""
    plain, skipped = run.task.config(), {*run.config.unused(), "out"}
    names = [
        n for n in plain.names() if n not in skipped and getattr(run.config, n) != getattr(plain, n)
    ]
    return shlex.join(
        ["seqjax", run.task.name, *(f"--{n}={spell(getattr(run.config, n))}" for n in names)]
    )
