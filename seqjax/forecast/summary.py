"""What a forecasting run tells its user: the set-up before training, and figures after it."""

from typing import Any

import numpy as np

from seqjax.forecast.baselines import Forecaster
from seqjax.forecast.data import Problem
from seqjax.forecast.intervals import Multiples, quantiles_of
from seqjax.forecast.model import Model
from seqjax.forecast.scores import deciding_score
from seqjax.report.plots import Chart, Figure, Line
from seqjax.terminal import note
from seqjax.training.applied import count_parameters

_SWITCHES: tuple[str, ...] = (
    "calendar",
    "from_last",
    "relative",
    "changes",
    "shortcut",
    "window_scaling",
    "independent",
)
_SWITCHES += ("log", "detrend", "deseasonalize", "difference")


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
    aids = [name for name in _SWITCHES if getattr(config, name) and name not in off]
    aids += [f"patch={config.patch}"] * (config.patch != 1)
    aids += [f"embedding={config.embedding}"] * bool(config.embedding)
    aids += [f"average={config.average}"] * bool(config.average)
    note(f"Aids: {', '.join(aids) or 'none'}. Loss: {config.loss}.")
    shape = (config.batch_size or 1) * model.copies, encoder.steps, encoder.inputs
    note(
        f"Model: {config.model} {config.hidden}, {config.strategy}; input shape {shape}; "
        f"{parameters:,} parameters."
    )
    return parameters


def figures(
    problem: Problem, forecaster: Forecaster, multiples: Multiples | None, scores: dict[str, Any]
) -> list[Figure]:
    """`scores` are on test data, for the model and each baseline."""
    dataset, geometry, test = problem.dataset, problem.dataset.geometry, problem.origins["test"]
    name = deciding_score(dataset)
    errors = [Line(label, geometry.steps, s[f"{name}_by_step"]) for label, s in scores.items()]

    origins = np.unique(test[np.linspace(0, len(test) - 1, 4).astype(int)])
    point, spread = forecaster(dataset, origins)
    bands = None if multiples is None else quantiles_of(dataset, point, spread, multiples[[0, -1]])
    shown = np.arange(
        1 - min(geometry.lookback, max(3 * geometry.horizon, 24)), geometry.horizon + 1
    )
    samples = []
    for index, origin in enumerate(origins):
        target = index % geometry.targets
        measured = Line(
            "measured", shown, dataset.truth[origin + shown * geometry.rate, target], muted=True
        )
        band = None if bands is None else tuple(bands[:, index, :, target])
        forecast = Line("forecast", geometry.steps, point[index, :, target], band)
        time = dataset.times.take(origins[index : index + 1]).shown(problem.config.timezone)[0]
        title = ", ".join([*dataset.names[dataset.resident.series[origin]], f"from {time}"])
        samples.append(
            Chart([forecast, measured], "steps ahead", problem.config.target[target], title)
        )
    return [
        Figure("Test error by step", [Chart(errors, "steps ahead", name)]),
        Figure("Sample forecasts on test windows", samples),
    ]
