"""The table of tasks. It serves the command line, ablations and stored runs, and imports a
task's code only when that is needed."""

import dataclasses
import importlib
from typing import Any

from seqjax.errors import UserError, listing, suggestion
from seqjax.forecast.config import ForecastConfig
from seqjax.training.config import RunConfig


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    summary: str
    config: type[RunConfig]
    # The settings that `read` depends on, beside the data. Runs that agree in them share a read.
    reading: tuple[str, ...]
    # The test scores that a run's table shows.
    shown: tuple[str, ...]

    @property
    def code(self) -> Any:
        """The module seqjax.NAME.task, which has:

        read(config, data) -> source
        prepare(config, source) -> problem, with its resolved `config`, `digest` and `notes`
        train(problem, folder) -> (metrics, figures)
        Predictor(config, folder), with `predict` and `evaluate`
        FILES, the names that it writes in a run folder
        """
        return importlib.import_module(f"seqjax.{self.name}.task")


TASKS = {
    "forecast": Task(
        "forecast",
        "Forecast one or many time series from a table.",
        ForecastConfig,
        reading=("encoding", "decimal"),
        shown=("mae", "rmse", "smape", "mase", "coverage"),
    ),
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(
            f"There is no task {name}. Choose {listing(TASKS)}.{suggestion(name, TASKS)}"
        )
    return TASKS[name]
