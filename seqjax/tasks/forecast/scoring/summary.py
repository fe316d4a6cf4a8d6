"""What a forecasting run tells its user: the set-up before training, and figures after it."""

from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.terminal import note
from seqjax.report.outcome import HELD_OUT
from seqjax.report.plots import Chart, Figure, Line
from seqjax.report.tables import number
from seqjax.tasks.forecast.config import ForecastConfig, OptionsConfig, TransformsConfig
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.problem import Problem
from seqjax.tasks.forecast.networks.model import Model
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.intervals import Multiples, quantiles_of
from seqjax.training.weights import count_parameters

_SWITCHES = [
    n
    for n in (*OptionsConfig.names(), *TransformsConfig.names())
    if n not in ("patch", "embedding")
]


def announce(problem: Problem, model: Model) -> int:
    """Says what is about to be trained, and returns the number of parameters."""
    config, encoder = problem.config, model.strategy.encoder
    parameters = count_parameters(model) * config.ensemble
    train, valid, test = (len(origins) for origins in problem.origins.values())
    note(
        f"Windows: {config.lookback} steps in, {config.horizon} ahead; {train:,} to train, "
        f"{valid:,} to validate, {test:,} to test."
    )
    off = {*config.unused(), *["calendar"] * (not problem.fitted.cycles)}
    options = [name for name in _SWITCHES if getattr(config, name) and name not in off]
    options += ["padding"] if config.padding else []
    options += [f"patch={config.patch}"] * (config.patch != 1)
    options += [f"embedding={config.embedding}"] * bool(config.embedding)
    options += [f"average={config.average}"] * bool(config.average)
    note(f"Options: {', '.join(options) or 'none'}. Loss: {config.loss}.")
    shape = config.batch_size * model.copies, encoder.steps, encoder.inputs
    members = f"{config.ensemble} x " if config.ensemble > 1 else ""
    note(
        f"Model: {members}{config.model} {config.hidden}, {config.strategy}; input shape "
        f"{shape}; {parameters:,} parameters."
    )
    return parameters


def on_combination(config: ForecastConfig, weights: dict[str, float], alone: dict) -> str:
    names = [config.model if name == "network" else name for name in weights]
    shares = ", ".join(f"{w:.0%} {name}" for name, w in zip(names, weights.values(), strict=True))
    valid, test = (number(alone[part][config.metric]) for part in HELD_OUT)
    return (
        f"The combination is {shares}, as chosen on validation data. Alone (--nocombine), "
        f"{config.model} has {config.metric} {valid} on that, and {test} on test data."
    )


def series_table(dataset: Dataset, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """`tables` has each model's scores by series and target."""
    config, scores = dataset.config, pd.concat(tables, names=["model", "row"]).reset_index()
    scores = scores.sort_values("row", kind="stable", ignore_index=True)
    series, targets = np.divmod(scores.pop("row").to_numpy(), len(config.target))
    names = pd.DataFrame(np.array(dataset.names, object)[series], columns=list(config.series))
    scores.insert(0, "target", np.array(config.target)[targets])
    scores = scores.rename(columns=lambda name: f"{name}_" if name in names else name)
    return pd.concat([names, scores], axis=1)


def figures_on_test(
    problem: Problem, forecaster: Forecaster, multiples: Multiples | None, scores: dict[str, Any]
) -> list[Figure]:
    """`scores` are for the model and each baseline."""
    dataset, test = problem.dataset, problem.origins["test"]
    name, steps = str(problem.config.metric), dataset.geometry.steps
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
    bands = (
        None
        if multiples is None
        else quantiles_of(dataset, origins, point, spread, multiples[[0, -1]])
    )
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
