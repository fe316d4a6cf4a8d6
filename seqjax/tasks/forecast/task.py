"""A forecasting run from start to end: baselines, training, scores, forecast."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.files import write_json
from seqjax.base.terminal import note
from seqjax.data.blocks import in_background
from seqjax.data.memory import release_memory
from seqjax.data.tables.writing import write_table
from seqjax.report.example_scores import OWN
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.tasks.forecast import fitting
from seqjax.tasks.forecast.config import (
    BASELINES,
    ColumnsConfig,
    OptionsConfig,
    ResamplingConfig,
    TransformsConfig,
    WindowsConfig,
)
from seqjax.tasks.forecast.data import fitted
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.preview import preview
from seqjax.tasks.forecast.data.problem import Problem, prepare, read
from seqjax.tasks.forecast.networks.model import Model
from seqjax.tasks.forecast.predictor import Predictor
from seqjax.tasks.forecast.scoring import summary
from seqjax.tasks.forecast.scoring.baselines import Forecaster, Ridge, all_baselines
from seqjax.tasks.forecast.scoring.combination import choose_weights, combined, remembering
from seqjax.tasks.forecast.scoring.examples import Examples, examples_of
from seqjax.tasks.forecast.scoring.intervals import Multiples, calibrate, calibrate_refit
from seqjax.tasks.forecast.scoring.outputs import future_table
from seqjax.tasks.forecast.scoring.scores import score, seasonal_errors
from seqjax.training.checkpoints import Progress

__all__ = ["FILES", "Predictor", "make_model", "prepare", "preview", "read", "train"]

FILES = (
    *fitted.FILES,
    *("ridge.npz", "intervals.json", "combination.json", "members", "refit"),
    *("forecast.csv", "series_scores.csv"),
)


class _Scored(NamedTuple):
    forecaster: Forecaster
    multiples: Multiples | None
    # By held-out part.
    scores: dict[str, dict[str, Any]]
    by_series: pd.DataFrame
    by_example: dict[str, dict[str, np.ndarray]]


_last_baselines: dict[tuple, tuple[Ridge, dict[str, _Scored]]] = {}
_FITTING = threading.Lock()  # Of runs that train together, only the first fits them.


def make_model(problem: Problem) -> Model:
    return Model(problem.config, problem.dataset.geometry)


def train(problem: Problem, folder: Path) -> Outcome:
    config, dataset = problem.config, problem.dataset
    problem.fitted.save(folder)
    release_memory()
    seasonal = {p: seasonal_errors(dataset, problem.bounds[i]) for i, p in enumerate(HELD_OUT, 1)}
    # The baselines need no device, so they are fitted while the network compiles.
    with in_background(_baselines, problem, seasonal, folder) as background:
        if config.model not in BASELINES:
            parameters = summary.announce(problem, make_model(problem))
            network, ends = fitting.fit_networks(problem, seasonal["valid"], folder)
        ridge, baselines = background.result()
    forecasters = {name: scored.forecaster for name, scored in baselines.items()}
    if config.model in BASELINES:
        parameters, ends = ridge.weights.size * (config.model == "ridge"), []
        weights, model = {config.model: 1.0}, baselines[config.model]
    else:
        forecasters["network"] = remembering(network)
        weights, model = {"network": 1.0}, _scored(forecasters["network"], problem, seasonal)
        if config.combine:
            weights = choose_weights(
                forecasters, dataset, problem.origins["valid"], seasonal["valid"]
            )
    label, remarks = config.model, []
    if len(weights) > 1:
        write_json(folder / "combination.json", weights)
        label, remarks = (
            f"{label} combined",
            [summary.on_combination(config, weights, model.scores)],
        )
        model = _scored(combined(forecasters, weights), problem, seasonal)
    if model.multiples is not None:
        write_json(folder / "intervals.json", model.multiples.tolist())
    every = {label: model} | baselines
    if config.series:
        tables = {name: scored.by_series for name, scored in every.items()}
        write_table(folder / "series_scores.csv", summary.series_table(dataset, tables))
    on_test = {name: scored.scores["test"] for name, scored in every.items()}
    figures = summary.figures_on_test(problem, model.forecaster, model.multiples, on_test)

    forecaster, multiples = model.forecaster, model.multiples
    if problem.refit:
        forecasters = fitting.refit(problem, problem.refit, ridge.penalty, ends, folder / "refit")
        forecaster, dataset = combined(forecasters, weights), problem.refit.dataset
        if config.quantiles:
            held_out = np.union1d(*(problem.origins[part] for part in HELD_OUT))
            before = model.forecaster, problem.dataset
            multiples = calibrate_refit(before, (forecaster, dataset), held_out)
            write_json(folder / "refit/intervals.json", multiples.tolist())
    _write_forecast(dataset, forecaster, multiples, folder)
    if (folder / "forecast.csv").exists():
        figures.insert(0, summary.future_figure(dataset, forecaster, multiples))
    last_step, kind = f"last_step_{config.metric}", _examples(problem)[0].kind
    return Outcome(
        scores=model.scores,
        baselines={p: {name: b.scores[p] for name, b in baselines.items()} for p in HELD_OUT},
        baselines_are_models=True,
        ranked_by=[last_step] if config.strategy == "single" else [str(config.metric), last_step],
        scored_on=problem.scored_on,
        example_scores={
            (part, name, metric): values
            for name, scored in ({OWN: model} | baselines).items()
            for part in HELD_OUT
            for metric, values in scored.by_example[part].items()
        },
        examples_are=kind,
        shared_by_folds=HELD_OUT if kind == "series" else (),
        parameters=parameters,
        progress=ends[0] if ends else Progress(),
        shown=figures,
        label=label,
        remarks=remarks,
    )


def _scored(forecaster: Forecaster, problem: Problem, seasonal: dict[str, np.ndarray]) -> _Scored:
    dataset, origins = problem.dataset, problem.origins
    multiples = (
        calibrate(forecaster, dataset, origins["valid"]) if problem.config.quantiles else None
    )
    found = {
        part: score(
            forecaster, dataset, origins[part], seasonal[part], multiples, examples=examples
        )
        for part, examples in zip(HELD_OUT, _examples(problem), strict=True)
    }
    whole = {part: scores.whole for part, scores in found.items()}
    by_example = {part: scores.by_example for part, scores in found.items()}
    return _Scored(forecaster, multiples, whole, found["test"].by_series, by_example)


def _examples(problem: Problem) -> list[Examples]:
    origins = [problem.origins[part] for part in HELD_OUT]
    return examples_of(problem.dataset, origins, problem.bounds[1:])


def _baselines(
    problem: Problem, seasonal: dict[str, np.ndarray], folder: Path
) -> tuple[Ridge, dict[str, _Scored]]:
    """The next run of an ablation often has the same."""
    config, dataset, origins = problem.config, problem.dataset, problem.origins
    groups = ColumnsConfig, ResamplingConfig, WindowsConfig, TransformsConfig, OptionsConfig
    names = [
        "metric",
        "quantiles",
        "init_from",
        *(name for group in groups for name in group.names()),
    ]
    key = problem.hashes["data"], dataset.geometry, *(getattr(config, name) for name in names)
    with _FITTING:
        if (found := _last_baselines.get(key)) is None:
            ridge = Ridge.fit(dataset, origins["train"], origins["valid"])
            every = all_baselines(ridge).items()
            scored = {name: _scored(remembering(each), problem, seasonal) for name, each in every}
            _last_baselines.clear()
            found = _last_baselines[key] = ridge, scored
    found[0].save(folder / "ridge.npz")
    return found


def _write_forecast(
    dataset: Dataset, forecaster: Forecaster, multiples: Multiples | None, folder: Path
) -> None:
    notes: list[str] = []
    try:
        table = future_table(forecaster, dataset, multiples, notes, pd.DataFrame())
        write_table(folder / "forecast.csv", table)
    except UserError as error:
        note(f"No forecast.csv yet. {error} Then run: seqjax predict {folder} --data=FILE")
    if notes:
        note(f"In forecast.csv: {'; '.join(notes)}.")
