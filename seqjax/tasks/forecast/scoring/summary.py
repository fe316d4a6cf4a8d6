"""What a forecasting run tells its user: the set-up before training, and figures after it."""

from typing import Any

import numpy as np

from seqjax.base.terminal import note
from seqjax.report.plots import Chart, Figure, Line
from seqjax.tasks.forecast.config import OptionsConfig, TransformsConfig
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.problem import Problem
from seqjax.tasks.forecast.networks.model import Model
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.intervals import Multiples, quantiles_of
from seqjax.tasks.forecast.scoring.scores import deciding_score
from seqjax.training.weights import count_parameters

_SWITCHES = [
    n
    for n in (*OptionsConfig.names(), *TransformsConfig.names())
    if n not in ("patch", "embedding")
]


def announce(problem: Problem, model: Model) -> int:
    """Says what is about to be trained, and returns the number of parameters."""
    config, encoder = problem.config, model.strategy.encoder
    parameters = count_parameters(model)
    train, valid, test = (len(origins) for origins in problem.origins.values())
    note(
        f"Windows: {config.lookback} steps in, {config.horizon} ahead; {train:,} to train, "
        f"{valid:,} to validate, {test:,} to test."
    )
    off = {*config.unused(), *["calendar"] * (not problem.fitted.cycles)}
    options = [name for name in _SWITCHES if getattr(config, name) and name not in off]
    options += [f"patch={config.patch}"] * (config.patch != 1)
    options += [f"embedding={config.embedding}"] * bool(config.embedding)
    options += [f"average={config.average}"] * bool(config.average)
    note(f"Options: {', '.join(options) or 'none'}. Loss: {config.loss}.")
    shape = config.batch_size * model.copies, encoder.steps, encoder.inputs
    note(
        f"Model: {config.model} {config.hidden}, {config.strategy}; input shape {shape}; "
        f"{parameters:,} parameters."
    )
    return parameters


def figures_on_test(
    problem: Problem, forecaster: Forecaster, multiples: Multiples | None, scores: dict[str, Any]
) -> list[Figure]:
    """`scores` are for the model and each baseline."""
    dataset, test = problem.dataset, problem.origins["test"]
    name, steps = deciding_score(dataset), dataset.geometry.steps
    errors = [Line(label, steps, s[f"{name}_by_step"]) for label, s in scores.items()]
    origins = np.unique(test[np.linspace(0, len(test) - 1, 4).astype(int)])
    return [
        Figure("Test error by step", [Chart(errors, "steps ahead", name)]),
        Figure(
            "Sample forecasts on test windows", _charts(dataset, forecaster, multiples, origins)
        ),
    ]


def future_figure(dataset: Dataset, forecaster: Forecaster, multiples: Multiples | None) -> Figure:
    """Of the first two series that have all they need to be forecast."""
    ends = dataset.starts + dataset.lengths - 1
    origins = ends[dataset.foreseen[dataset.geometry.target_rows(ends)].all(axis=1)][:2]
    charts = _charts(dataset, forecaster, multiples, origins) if len(origins) else []
    return Figure("The forecast", charts, "All of it is in forecast.csv.")


def _charts(
    dataset: Dataset, forecaster: Forecaster, multiples: Multiples | None, origins: np.ndarray
) -> list[Chart]:
    geometry, (point, spread) = dataset.geometry, forecaster(dataset, origins)
    bands = None if multiples is None else quantiles_of(dataset, point, spread, multiples[[0, -1]])
    back = min(geometry.lookback, max(3 * geometry.horizon, 24))
    shown, charts = np.arange(1 - back, geometry.horizon + 1), []
    truth, times = dataset.truth[dataset.rows(origins, shown)], dataset.times_at(origins)
    for index, origin in enumerate(origins):
        target = index % geometry.targets
        band = None if bands is None else tuple(bands[:, index, :, target])
        lines = [
            Line("forecast", geometry.steps, point[index, :, target], band),
            Line("measured", shown, truth[index, :, target], muted=True),
        ]
        title = ", ".join([*dataset.names[dataset.resident.series[origin]], f"from {times[index]}"])
        charts.append(Chart(lines, "steps ahead", dataset.config.target[target], title))
    return charts
