"""Training windows as tables, for --dry_run."""

from collections.abc import Iterator

import jax
import numpy as np

from seqjax.report.tables import ResultTable, number
from seqjax.tasks.forecast.data.columns import input_names
from seqjax.tasks.forecast.data.problem import Problem
from seqjax.tasks.forecast.data.windows import gather, thinned

_MOST_COLUMNS = 6


def preview(problem: Problem, count: int) -> Iterator[ResultTable]:
    dataset, geometry = problem.dataset, problem.dataset.geometry
    names = input_names(problem.fitted.columns)[: min(geometry.past, _MOST_COLUMNS)]
    origins = thinned(problem.origins["train"], count)
    windows, answers = jax.device_get(jax.jit(gather)((geometry, dataset.resident), origins))
    shown = range(len(names))
    others = geometry.past + geometry.known - len(names)
    notes = [f"Values are scaled. Not shown: {others} more inputs, such as the calendar."]
    for at, rows in enumerate(
        dataset.rows(origins, np.arange(1 - geometry.lookback, geometry.horizon + 1))
    ):
        cells = []
        for step, (row, time) in enumerate(zip(rows, dataset.times_at(rows), strict=True)):
            if step < geometry.lookback:
                role = "input" if windows.real[at, step] else "padding"
                values = [number(windows.past[at, step, c], 3) for c in shown]
            else:
                role = "target" if step - geometry.lookback + 1 in geometry.steps else "not scored"
                is_target = answers.observed[at, step] & (
                    np.arange(geometry.past) < geometry.targets
                )
                values = [
                    number(answers.values[at, step, c], 3) if is_target[c] else "" for c in shown
                ]
            cells.append([str(time), role, number(dataset.truth[row, 0]), *values])
        title = " ".join(dataset.names[dataset.resident.series[origins[at]]])
        yield ResultTable(["time", "role", f"{names[0]} in the file", *names], cells, title, notes)
