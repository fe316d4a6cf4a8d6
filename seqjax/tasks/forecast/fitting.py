"""Trains a run's networks and its ridge: first with validation, and then again on all rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from seqjax.base.terminal import note
from seqjax.data.blocks import in_background
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.problem import Problem, Refit
from seqjax.tasks.forecast.data.windows import gather, thinned
from seqjax.tasks.forecast.networks.model import Model, NetworkForecaster
from seqjax.tasks.forecast.scoring.baselines import Forecaster, Ridge, all_baselines
from seqjax.tasks.forecast.scoring.combination import Mean
from seqjax.tasks.forecast.scoring.intervals import calibrate
from seqjax.tasks.forecast.scoring.scores import relative_noise, score
from seqjax.training.batches import shuffled
from seqjax.training.checkpoints import Progress
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import Weights

# Neighbouring windows say nearly the same, so on large data a fixed sample validates an epoch.
_VALIDATION_WINDOWS = 20_000


def member_folder(member: int) -> str:
    """An ensemble's first network lies where a lone one does."""
    return f"members/{member}" if member else ""


def fit_networks(
    problem: Problem, seasonal: np.ndarray, folder: Path
) -> tuple[Forecaster, list[Progress]]:
    """Their mean, and where each one's training ended. `seasonal` scales MASE."""
    config, dataset = problem.config, problem.dataset
    copies = dataset.geometry.targets if config.independent else 1
    cost = 20 if config.strategy == "recursive" else copies
    sample = thinned(problem.origins["valid"], max(_VALIDATION_WINDOWS // cost, 1024))
    names = config.deciding("scaled_mae", "scaled_mse")

    def validate(forecaster: Forecaster) -> dict[str, float]:
        multiples = calibrate(forecaster, dataset, sample) if "pinball" in names else None
        scores = score(forecaster, dataset, sample, seasonal, multiples, names).whole
        return {name: scores[name] for name in names}

    fits = [
        _fit(config, member, dataset, problem.origins["train"], validate, folder)
        for member in range(config.ensemble)
    ]
    return Mean([network for network, _ in fits]), [progress for _, progress in fits]


def refit(
    problem: Problem, whole: Refit, penalty: float, ends: list[Progress], folder: Path
) -> dict[str, Forecaster]:
    """Every forecaster anew, each network up to the last epoch that validated near the best."""
    config, (dataset, fitted, origins) = problem.config, whole
    folder.mkdir(exist_ok=True)
    fitted.save(folder)
    note(f"Refitting on all {len(origins):,} windows.")
    steps = -(-config.steps_per_epoch * len(origins) // len(problem.origins["train"]))
    # With nothing left to validate on, a plateau cannot be seen.
    schedule = "cosine" if config.schedule == "plateau" else config.schedule
    changes = {"steps_per_epoch": steps, "schedule": schedule, "warmup_steps": None}
    networks, noise = [], relative_noise(problem.dataset, problem.origins["valid"])
    with in_background(Ridge.fit, dataset, origins, penalty) as fitting:
        for member, end in enumerate(ends):
            scores = np.array([row[f"valid_{config.metric}"] for row in end.history])
            epochs = int(np.flatnonzero(scores <= scores.min() * (1 + noise / 2))[-1]) + 1
            again = config.replaced(changes | {"epochs": epochs})
            again = again.sized_for(len(origins), config.batch_size, steps * epochs)
            networks.append(_fit(again, member, dataset, origins, None, folder)[0])
    fitting.result().save(folder / "ridge.npz")
    return all_baselines(fitting.result()) | {"network": Mean(networks)}


def _fit(
    config: ForecastConfig,
    member: int,
    dataset: Dataset,
    origins: np.ndarray,
    validate: Callable[[Forecaster], dict[str, float]] | None,
    folder: Path,
) -> tuple[Forecaster, Progress]:
    # Two seeds share no network, or an ablation would take them for more alike than they are.
    config = config.replaced({"seed": (config.seed * config.ensemble + member) % 2**31})
    if config.ensemble > 1:
        note(f"Network {member + 1} of {config.ensemble}.")
    model = Model(config, dataset.geometry)
    start_from_run(model, config.init_from)

    def forecaster(weights: Weights) -> Forecaster:
        return NetworkForecaster(model, weights, config)

    batches = shuffled((dataset.geometry, dataset.resident), gather, origins, config)
    scores = (lambda weights: validate(forecaster(weights))) if validate else None
    end = train_model(model, Model.loss, batches, config, folder / member_folder(member), scores)
    return forecaster(end.best), end.progress
