"""A forecasting run from start to end: baselines, training, scores, forecast."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.files import write_json
from seqjax.base.terminal import note
from seqjax.data.blocks import in_background
from seqjax.data.memory import release_memory
from seqjax.data.tables.writing import write_table
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.tasks.forecast.config import (
    BASELINES,
    ColumnsConfig,
    ForecastConfig,
    OptionsConfig,
    TransformsConfig,
    WindowsConfig,
)
from seqjax.tasks.forecast.data import fitted
from seqjax.tasks.forecast.data.problem import Problem, prepare, read
from seqjax.tasks.forecast.data.windows import gather, thinned
from seqjax.tasks.forecast.networks.model import Model, NetworkForecaster
from seqjax.tasks.forecast.predictor import Predictor, baseline_forecasters
from seqjax.tasks.forecast.scoring import summary
from seqjax.tasks.forecast.scoring.baselines import Forecaster, Ridge
from seqjax.tasks.forecast.scoring.intervals import Multiples, calibrate
from seqjax.tasks.forecast.scoring.outputs import future_table
from seqjax.tasks.forecast.scoring.scores import deciding_score, score, seasonal_errors
from seqjax.training.batches import shuffled
from seqjax.training.checkpoints import Progress, Snapshot
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import Weights

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = (*fitted.FILES, "ridge.npz", "intervals.json", "forecast.csv", "refit")
# Neighbouring windows say nearly the same, so on large data a fixed sample validates an epoch.
_VALIDATION_WINDOWS = 20_000
_last_baselines: dict[tuple, tuple[Ridge, dict[str, Any]]] = {}


def train(problem: Problem, folder: Path) -> Outcome:
    config, dataset, origins = problem.config, problem.dataset, problem.origins
    problem.fitted.save(folder)
    release_memory()
    seasonal = {"valid": seasonal_errors(dataset, problem.bounds[1])}
    seasonal["test"] = seasonal_errors(dataset, problem.bounds[2])
    # The baselines need no device, so they are fitted while the network compiles.
    with in_background(_baselines, problem, seasonal, folder) as fitting:
        network = None if config.model in BASELINES else _network(problem, seasonal, folder)
        ridge, baselines = fitting.result()
    forecaster, parameters, progress = network or (
        baseline_forecasters(ridge)[config.model],
        ridge.weights.size * (config.model == "ridge"),
        Progress(),
    )

    multiples = calibrate(forecaster, dataset, origins["valid"]) if config.quantiles else None
    if multiples is not None:
        write_json(folder / "intervals.json", multiples.tolist())
    name = deciding_score(dataset)
    last_step = f"last_step_{name}"
    scores = {p: score(forecaster, dataset, origins[p], seasonal[p], multiples) for p in HELD_OUT}
    figures = summary.figures_on_test(
        problem, forecaster, multiples, {config.model: scores["test"]} | baselines["test"]
    )
    if config.refit:
        forecaster = _refit(problem, ridge, progress.best_epoch, folder / "refit")
    _write_forecast(problem, forecaster, multiples, folder)
    if (folder / "forecast.csv").exists():
        figures.insert(0, summary.future_figure(dataset, forecaster, multiples))
    return Outcome(
        scores=scores,
        baselines=baselines,
        baselines_are_models=True,
        ranked_by=[last_step] if config.strategy == "single" else [name, last_step],
        scored_on=problem.scored_on,
        parameters=parameters,
        progress=progress,
        shown=figures,
    )


def _network(
    problem: Problem, seasonal: dict[str, np.ndarray], folder: Path
) -> tuple[Forecaster, int, Progress]:
    """Once trained; with its number of parameters, and where training ended."""
    config = problem.config
    model = Model(config, problem.dataset.geometry)
    parameters = summary.announce(problem, model)
    end = _fit(problem, config, model, problem.origins["train"], seasonal["valid"], folder)
    return NetworkForecaster(model, end.best, config), parameters, end.progress


def _fit(
    problem: Problem,
    config: ForecastConfig,
    model: Model,
    origins: np.ndarray,
    seasonal: np.ndarray | None,
    folder: Path,
) -> Snapshot:
    """Trains on `origins`, with validation if `seasonal` gives its MASE scale."""
    dataset = problem.dataset
    cost = 20 if config.strategy == "recursive" else model.copies
    sample = thinned(problem.origins["valid"], max(_VALIDATION_WINDOWS // cost, 1024))
    name = deciding_score(dataset)

    def validate(weights: Weights) -> dict[str, float]:
        assert seasonal is not None
        scores = score(NetworkForecaster(model, weights, config), dataset, sample, seasonal)
        return {each: scores[each] for each in (name, "scaled_mae", "scaled_mse")}

    start_from_run(model, config.init_from)
    batches = shuffled((dataset.geometry, dataset.resident), gather, origins, config)
    return train_model(
        model, Model.loss, batches, config, folder, None if seasonal is None else validate
    )


def _baselines(
    problem: Problem, seasonal: dict[str, np.ndarray], folder: Path
) -> tuple[Ridge, dict[str, Any]]:
    """Ridge, and every baseline's scores. The next run of an ablation often has the same."""
    config, dataset, origins = problem.config, problem.dataset, problem.origins
    groups = ColumnsConfig, WindowsConfig, TransformsConfig, OptionsConfig
    settings = [getattr(config, name) for group in groups for name in group.names()]
    key = problem.hashes["data"], dataset.geometry, *settings
    if (found := _last_baselines.get(key)) is None:
        ridge = Ridge.fit(dataset, origins["train"], origins["valid"])
        forecasters = baseline_forecasters(ridge).items()
        scores = {
            part: {name: score(f, dataset, origins[part], scale) for name, f in forecasters}
            for part, scale in seasonal.items()
        }
        _last_baselines.clear()
        found = _last_baselines[key] = ridge, scores
    found[0].save(folder / "ridge.npz")
    return found


def _refit(problem: Problem, ridge: Ridge, epochs: int, folder: Path) -> Forecaster:
    """Trains anew on every window, for as many epochs as validation chose."""
    config, dataset = problem.config, problem.dataset
    folder.mkdir(exist_ok=True)
    origins = dataset.training_origins(dataset.lengths)
    ridge = Ridge.fit(dataset, origins, ridge.penalty)
    if forecaster := baseline_forecasters(ridge).get(config.model):
        ridge.save(folder / "ridge.npz")
        return forecaster
    note(f"Refitting on all {len(origins):,} windows.")
    steps = -(-config.steps_per_epoch * len(origins) // len(problem.origins["train"]))
    # With nothing left to validate on, a plateau cannot be seen.
    schedule = "cosine" if config.schedule == "plateau" else config.schedule
    changes = {"epochs": epochs, "steps_per_epoch": steps, "schedule": schedule}
    again = config.replaced(changes | {"warmup_steps": None})
    again = again.sized_for(len(origins), config.batch_size, steps * epochs)
    model = Model(config, dataset.geometry)
    end = _fit(problem, again, model, origins, None, folder)
    ridge.save(folder / "ridge.npz")
    return NetworkForecaster(model, end.best, config)


def _write_forecast(
    problem: Problem, forecaster: Forecaster, multiples: Multiples | None, folder: Path
) -> None:
    notes: list[str] = []
    try:
        table = future_table(forecaster, problem.dataset, multiples, notes, pd.DataFrame())
        write_table(folder / "forecast.csv", table)
    except UserError as error:
        note(f"No forecast.csv yet. {error} Then run: seqjax predict {folder} --data=FILE")
    if notes:
        note(f"In forecast.csv: {'; '.join(notes)}.")
