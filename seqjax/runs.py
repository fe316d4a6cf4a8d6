"""Starting, resuming and opening runs, for any task."""

import dataclasses
import functools
import os
import shlex
import time
from pathlib import Path
from typing import Any

from seqjax.cells.config import is_own_cell
from seqjax.cells.table import cell_fingerprint, find_cell
from seqjax.errors import Diverged, Interrupted, UserError
from seqjax.files import read_json, write_json
from seqjax.report.page import write_page
from seqjax.report.run import learning_curves, read_history, score_table
from seqjax.report.tables import Table
from seqjax.scan.check import check_shapes
from seqjax.settings import spell
from seqjax.tasks import Task, find_task
from seqjax.terminal import note
from seqjax.training import devices, folder
from seqjax.training.config import RunConfig

IN_MEMORY = "<in memory>"


class Run:
    """A run folder. `model` is needed only to use a run of your own cell: FILE.py:NAME."""

    def __init__(self, path: str | Path, model: str = "") -> None:
        self.path, self._model = Path(path), model
        self.record = folder.read_record(self.path)
        self.task = find_task(self.record["task"])
        self.config = self.task.config(**self.record["settings"])

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(
                f"{self.path} has no scores yet. Finish it with: seqjax resume {self.path}"
            )
        return read_json(self.path / "metrics.json")

    def table(self) -> Table:
        return score_table(self.config.model, self.metrics, self.task.shown)

    def predict(self, data: Any, **options: Any) -> Any:
        return self._predictor.predict(data, **options)

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        return self._predictor.evaluate(data, **options)

    def resume(self, data: Any = None) -> "Run":
        """Carries on where training stopped. `data` says where the same data is now."""
        if self.finished:
            note(f"{self.path} is already finished.")
            return self
        if data is None and self.config.data == IN_MEMORY:
            raise UserError(f"{self.path} was trained on data in memory. Give that data again.")
        config = dataclasses.replace(self._usable_config(), out=str(self.path))
        return start(self.task, config, data)

    @functools.cached_property
    def _predictor(self) -> Any:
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


def load(path: str | Path, model: str = "") -> Run:
    """Opens a stored run."""
    return Run(path, model)


def train(task: str, **settings: Any) -> Run:
    """Runs a task. The settings are its flags; `data` may also be a DataFrame."""
    found, data = find_task(task), settings.pop("data", None)
    config, _ = found.config.create(settings)
    return start(found, config, data)


def name_of(data: Any) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else IN_MEMORY


def prepare(task: Task, config: RunConfig, source: Any) -> tuple[Any, dict[str, Any]]:
    """Makes every check that can precede training. Returns the problem, and the run's record."""
    if is_own_cell(config.model):
        check_shapes(find_cell(config.model), config.model)
    problem = task.code.prepare(config, source)
    data = Path(config.data).expanduser()
    resolved = dataclasses.replace(
        problem.config, data=str(data.absolute()) if data.is_file() else config.data
    )
    return problem, folder.make_record(
        task.name, resolved, problem.digest, cell_fingerprint(config.model)
    )


def start(task: Task, config: RunConfig, data: Any = None) -> Run:
    """Trains a run, or carries it on. `data` stands in for the config's."""
    began, data = time.monotonic(), config.data if data is None else data
    config = dataclasses.replace(config, data=name_of(data))
    # The source is not kept here, so that a large table is freed before training.
    return execute(task, *prepare(task, config, task.code.read(config, data)), began)


def execute(task: Task, problem: Any, record: dict[str, Any], began: float) -> Run:
    config = problem.config
    path = Path(config.out).expanduser() if config.out else folder.new_folder(task.name)
    with folder.locked(path):
        machine = devices.describe()
        folder.claim(path, record, machine, config.overwrite, task.code.FILES)
        run = Run(path, config.model)
        if run.finished:
            note(f"{path} is already finished.")
            return run
        for line in problem.notes:
            note(line)
        note(f"Running on {machine['count']} x {machine['kind']}, in {path}")
        try:
            metrics, figures = task.code.train(problem, path)
        except Diverged as error:
            raise Diverged(f"{error} The last good checkpoint is in {path}.") from None
        except Interrupted as error:
            again = shlex.join(
                [
                    "seqjax",
                    "resume",
                    str(path),
                    *[f"--model={config.model}"] * is_own_cell(config.model),
                ]
            )
            raise Interrupted(f"{error} Carry on with: {again}", error.signal_number) from None
        figures = [learning_curves(read_history(path), metrics["best_epoch"]), *figures]
        table = score_table(config.model, metrics, task.shown)
        title = f"seqjax {task.name}: {config.model} on {Path(config.data).name}"
        write_page(path / "report.html", title, problem.notes, [table], figures, command(run))
        write_json(path / "metrics.json", metrics | {"seconds": round(time.monotonic() - began, 2)})
    return run


def command(run: Run) -> str:
    """The shell command that gives this run again."""
    plain, skipped = run.task.config(), {*run.config.unused(), "out"}
    names = [
        n for n in plain.names() if n not in skipped and getattr(run.config, n) != getattr(plain, n)
    ]
    return shlex.join(
        ["seqjax", run.task.name, *(f"--{n}={spell(getattr(run.config, n))}" for n in names)]
    )
