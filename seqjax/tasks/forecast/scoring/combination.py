"""Weighted means of forecasters. Their errors partly cancel, so a mean often beats each of them."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.windows import thinned
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.scores import TERMS, Truth

_PARTNERS = ("ets", "theta", "ridge")
# Validation sets the network at a disadvantage, since it has not yet learned from the newest rows.
_SHARES, _NETWORKS_SHARES = 10, 4
_MOST_VALUES, _MOST_REMEMBERED = 2**19, 2**22


@dataclasses.dataclass(frozen=True)
class Mean:
    forecasters: Sequence[Forecaster]
    weights: Sequence[float] | None = None

    def __call__(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In a weighted mean, the size of the error is the first forecaster's."""
        points, spreads = zip(*(each(dataset, origins) for each in self.forecasters), strict=True)
        spread = np.mean(spreads, axis=0) if self.weights is None else spreads[0]
        return np.average(points, axis=0, weights=self.weights), spread


def combined(forecasters: Mapping[str, Forecaster], weights: Mapping[str, float]) -> Forecaster:
    return Mean([forecasters[name] for name in weights], list(weights.values()))


def choose_weights(
    forecasters: Mapping[str, Forecaster],
    dataset: Dataset,
    origins: np.ndarray,
    seasonal: np.ndarray,
) -> dict[str, float]:
    """Each further share goes to the forecaster that helps the most. Caruana et al. 2004."""
    origins = thinned(origins, _MOST_VALUES // dataset.geometry.answers + 1)
    truth, terms = (
        Truth.at(dataset, origins, seasonal),
        TERMS.get(str(dataset.config.metric), TERMS["mae"]),
    )
    errors = {n: truth.error(forecasters[n](dataset, origins)[0]) for n in ("network", *_PARTNERS)}
    chosen, total = ["network"] * _NETWORKS_SHARES, errors["network"] * _NETWORKS_SHARES
    while len(chosen) < _SHARES:
        costs = {
            n: terms((total + e) / (len(chosen) + 1), truth)[0].sum() for n, e in errors.items()
        }
        chosen.append(min(costs, key=costs.__getitem__))
        total = total + errors[chosen[-1]]
    return {name: chosen.count(name) / _SHARES for name in errors if name in chosen}


def remembering(forecaster: Forecaster) -> Forecaster:
    """For one dataset, whose windows are scored, combined and calibrated on in turn."""
    known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def forecast(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = known.get(origins.tobytes()) or forecaster(dataset, origins)
        if sum(point.size for point, _ in (found, *known.values())) < _MOST_REMEMBERED:
            known[origins.tobytes()] = found
        return found

    return forecast
