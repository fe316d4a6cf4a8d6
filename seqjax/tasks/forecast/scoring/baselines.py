"""The forecasts that a network has to beat."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from seqjax.base.files import replacing
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.windows import separate_targets, thinned
from seqjax.tasks.forecast.scoring.smoothing import ets, theta

# For some origins: the forecast in the data's units, and the size that its error may have.
Forecaster = Callable[[Dataset, np.ndarray], tuple[np.ndarray, np.ndarray]]

_PENALTIES = 10.0 ** np.arange(-5, 3)
# Ridge's cost grows with the square of its inputs, so those from the past and ahead are bounded.
_MOST_INPUTS, _MOST_AHEAD, _MOST_EXAMPLES, _MOST_ANSWERS = 800, 1600, 20_000, 2**25


def all_baselines(ridge: Ridge) -> dict[str, Forecaster]:
    simple = {"last_value": last_value, "seasonal_naive": seasonal_naive}
    return simple | {"ets": ets, "theta": theta, "ridge": ridge}


def last_value(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = len(dataset.geometry.steps)
    return dataset.filled[origins, None].repeat(steps, axis=1), dataset.deviations(origins)


def seasonal_naive(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latest value from the same point of the longest season that the series has had."""
    ahead = dataset.geometry.steps * dataset.geometry.rate
    first, rows = dataset.starts[dataset.resident.series[origins], None], origins[:, None]
    for season in (dataset.config.season, dataset.config.longest_season):
        earlier = origins[:, None] - -ahead % season
        rows = np.where(earlier < first, rows, earlier)
    return dataset.filled[rows], dataset.deviations(origins)


@dataclasses.dataclass(frozen=True)
class Ridge:
    """Ridge regression from the flattened window to the change from the last value."""

    weights: Float[np.ndarray, "input output"]
    penalty: float
    # If too much is known in advance for a weight each: a column's effect on its own step.
    effects: Float[np.ndarray, "future target"]

    def __call__(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return dataset.in_blocks(functools.partial(self._block, dataset), origins)

    def _block(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, last = _design(dataset, origins, self.effects)
        steps = len(dataset.geometry.steps)
        scaled = last + (inputs @ self.weights).reshape(len(inputs), steps, -1)
        if dataset.config.independent:
            scaled = scaled.reshape(len(origins), -1, steps).swapaxes(1, 2)
        return dataset.restore(scaled, origins), dataset.deviations(origins)

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, valid: np.ndarray | float) -> Ridge:
        """`valid` is the origins on which to choose the penalty, or the penalty itself."""
        copies = dataset.geometry.targets if dataset.config.independent else 1
        most = min(_MOST_EXAMPLES // copies, _MOST_ANSWERS // dataset.geometry.answers) + 1
        effects = _shared_effects(dataset, thinned(train, _MOST_EXAMPLES))
        inputs, changes, observed = _examples(
            dataset, thinned(train, most), effects, dataset.resident.observed
        )
        # Blocks summed in float64 keep the speed of float32 without its rounding.
        blocks = np.array_split(inputs, len(inputs) // 2048 + 1)
        gram = sum((block.T @ block).astype(np.float64) for block in blocks)
        sizes, axes = np.linalg.eigh(gram / len(inputs))

        def solve(moments: np.ndarray, penalty: float) -> np.ndarray:
            return (axes @ (axes.T @ moments / (sizes.clip(0)[:, None] + penalty))).astype(
                np.float32
            )

        # Putting the fit's own answer where a target is missing converges to leaving it out.
        for _ in range(0 if observed.all() else round(2 + 20 * (1 - observed.mean()))):
            guesses = inputs @ solve(inputs.T @ changes / len(inputs), 1e-2)
            changes = np.where(observed, changes, guesses)
        moments = inputs.T @ changes / len(inputs)
        if isinstance(valid, float):
            return cls(solve(moments, valid), valid, effects)
        inputs, changes, observed = _examples(
            dataset,
            thinned(valid, min(4096 // copies + 1, most)),
            effects,
            ~np.isnan(dataset.truth),
        )
        fits = [cls(solve(moments, penalty), float(penalty), effects) for penalty in _PENALTIES]
        return min(fits, key=lambda fit: abs(inputs @ fit.weights - changes)[observed].sum())

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            np.savez(scratch, weights=self.weights, penalty=self.penalty, effects=self.effects)

    @classmethod
    def load(cls, path: Path) -> Ridge:
        with np.load(path) as arrays:
            return cls(
                arrays["weights"], float(arrays["penalty"]), arrays.get("effects", np.zeros(0))
            )


def _shared_effects(dataset: Dataset, origins: np.ndarray) -> np.ndarray:
    """From how the targets change when the columns known in advance do. Empty if not needed."""
    geometry, values = dataset.geometry, dataset.resident.values
    if len(geometry.steps) * geometry.future <= _MOST_AHEAD:
        return np.zeros(0)
    changes = values[origins + geometry.rate] - values[origins]
    changes *= dataset.resident.observed[origins + geometry.rate, :1]
    causes = changes[:, geometry.past :][:, : geometry.future]
    gram = causes.T @ causes + np.eye(geometry.future, dtype=np.float32)
    return np.linalg.solve(gram, causes.T @ changes[:, : geometry.targets])


def _design(
    dataset: Dataset, origins: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The targets' recent past, as much of the other columns' as fits, and what is known ahead.
    Also what the forecast is a change from."""
    geometry, values, apart = dataset.geometry, dataset.resident.values, dataset.config.independent

    def recent(columns: slice, room: int) -> np.ndarray:
        steps = np.clip(room, 1, geometry.lookback)
        starts = dataset.rows(origins, np.arange(1 - steps, 1)) * values.shape[1]
        # Unlike indexing, `take` lets the thread that compiles go on meanwhile.
        return values.take(starts[..., None] + np.arange(values.shape[1])[columns])

    own = recent(slice(geometry.targets), _MOST_INPUTS // (1 if apart else geometry.targets))
    room = (_MOST_INPUTS - own[0].size) // max(geometry.past - geometry.targets, 1)
    others = recent(slice(geometry.targets, geometry.past), room)
    known = values[origins, geometry.past :]
    coming = geometry.target_rows(origins)
    ahead = values[:, geometry.past : geometry.past + geometry.future][coming]
    last = base = own[:, -1:]
    if effects.size:
        columns = slice(geometry.past, geometry.past + geometry.future)
        own = own - recent(columns, own.shape[1]) @ effects
        last, base, ahead = own[:, -1:], own[:, -1:] + ahead @ effects, ahead[..., :0]
    own = own - dataset.excess(origins)
    if dataset.config.window_scaling:
        own, others = own - last, others - others[:, -1:]
    if apart:
        own, base = separate_targets(own), separate_targets(base)
        others, known, ahead = (
            part.repeat(geometry.targets, axis=0) for part in (others, known, ahead)
        )
    parts = own, others, known, ahead, np.ones(len(own), np.float32)
    return np.concatenate([part.reshape(len(own), -1) for part in parts], axis=1), base


def _examples(
    dataset: Dataset, origins: np.ndarray, effects: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    inputs, last = dataset.in_blocks(lambda block: _design(dataset, block, effects), origins)
    rows, targets = dataset.geometry.target_rows(origins), dataset.geometry.targets
    values, observed = (array[rows, :targets] for array in (dataset.resident.values, usable))
    if dataset.config.independent:
        values, observed = separate_targets(values), separate_targets(observed)
    changes = np.where(observed, values - last, 0)
    return inputs, changes.reshape(len(inputs), -1), observed.reshape(len(inputs), -1)
