"""Weighted means of forecasters. Their errors partly cancel, so a mean often beats each of them."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.windows import thinned
from seqjax.tasks.forecast.scoring.baselines import Forecaster
from seqjax.tasks.forecast.scoring.scores import TERMS, Truth, relative_noise

# Where validation cannot tell better. Few rules beat such a plain mean (Smith and Wallis 2009).
_USUAL = {"network": 0.5, "ets": 0.25, "theta": 0.25, "ridge": 0}
_SHARES = 10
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
    """As near to the usual weights as the validation score allows, given its noise."""
    noise = relative_noise(dataset, origins)
    # ETS and Theta would water down a holiday or a sale, of which validation may have none.
    names = ["network", "ridge"] if dataset.geometry.future else list(_USUAL)
    origins = thinned(origins, _MOST_VALUES // dataset.geometry.answers + 1)
    truth = Truth.at(dataset, origins, seasonal)
    terms = TERMS.get(str(dataset.config.metric), TERMS["mae"])
    errors = np.stack([truth.error(forecasters[name](dataset, origins)[0]) for name in names], -1)

    def cost(weights: np.ndarray) -> float:
        return terms(errors @ (weights / weights.sum()), truth)[0].sum()

    # The network has a share, and each further one goes where it helps most. Caruana et al. 2004.
    alone = np.eye(len(names))
    best = alone[0]
    for _ in range(_SHARES - 1):
        best = min(best + alone, key=cost)
    best, costs = best / _SHARES, np.array(list(map(cost, alone))) + 1e-30
    # One that is a tenth worse than the best keeps about half of its usual weight.
    usual = (
        np.array([_USUAL[name] for name in names]) * (costs.min() / costs) ** 6 + 1e-30 * alone[0]
    )
    usual /= usual.sum()
    # Never behind a baseline, if that can be helped.
    allowed = min(cost(best) * (1 + noise), *costs[1:])
    between = (np.round(20 * (usual + part * (best - usual))) for part in np.linspace(0, 1, 6))
    chosen = next((shares for shares in between if shares[0] and cost(shares) <= allowed), best)
    return {name: w for name, w in zip(names, (chosen / chosen.sum()).tolist(), strict=True) if w}


def remembering(forecaster: Forecaster) -> Forecaster:
    """For one dataset, whose windows are scored, combined and calibrated on in turn."""
    known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def forecast(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = known.get(origins.tobytes()) or forecaster(dataset, origins)
        if sum(point.size for point, _ in (found, *known.values())) < _MOST_REMEMBERED:
            known[origins.tobytes()] = found
        return found

    return forecast
