"""The forecasts that a network has to beat."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from seqjax.files import replacing
from seqjax.forecast.dataset import Dataset
from seqjax.forecast.windows import separate_targets, thinned

# For some origins: the forecast in the data's units, and the size that its error may have.
Forecaster = Callable[[Dataset, np.ndarray], tuple[np.ndarray, np.ndarray]]

_PENALTIES = 10.0 ** np.arange(-5, 3)
# Ridge's cost grows with the square of its inputs, so those from the past are bounded.
_MOST_INPUTS, _MOST_EXAMPLES = 800, 20_000


def last_value(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = len(dataset.geometry.steps)
    return dataset.filled[origins, None].repeat(steps, axis=1), dataset.deviations(origins)


def seasonal_naive(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latest value from the same point of a season; without one, the last value."""
    ahead = dataset.geometry.steps * dataset.geometry.rate
    rows = origins[:, None] - -ahead % (dataset.config.season or 1)
    first = dataset.starts[dataset.resident.series[origins], None]
    return dataset.filled[np.where(rows < first, origins[:, None], rows)], dataset.deviations(
        origins
    )


@dataclasses.dataclass(frozen=True)
class Ridge:
    """Ridge regression from the flattened window to the change from the last value."""

    weights: Float[np.ndarray, "input output"]
    penalty: float

    def __call__(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, last = _design(dataset, origins)
        steps = len(dataset.geometry.steps)
        scaled = last + (inputs @ self.weights).reshape(len(inputs), steps, -1)
        if dataset.config.independent:
            scaled = scaled.reshape(len(origins), -1, steps).swapaxes(1, 2)
        return dataset.restore(scaled, origins), dataset.deviations(origins)

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, valid: np.ndarray | float) -> "Ridge":
        """`valid` is the origins on which to choose the penalty, or the penalty itself."""
        copies = dataset.geometry.targets if dataset.config.independent else 1
        inputs, changes, observed = _examples(dataset, thinned(train, _MOST_EXAMPLES // copies + 1))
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
            return cls(solve(moments, valid), valid)
        inputs, changes, observed = _examples(dataset, thinned(valid, 4096 // copies + 1))
        fits = [cls(solve(moments, penalty), float(penalty)) for penalty in _PENALTIES]
        return min(fits, key=lambda fit: abs(inputs @ fit.weights - changes)[observed].sum())

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            np.savez(scratch, weights=self.weights, penalty=self.penalty)

    @classmethod
    def load(cls, path: Path) -> "Ridge":
        with np.load(path) as arrays:
            return cls(arrays["weights"], float(arrays["penalty"]))


def _design(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets' recent past, as much of the other columns' as fits, and what is known ahead."""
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
    if apart:
        own = separate_targets(own)
        others, known, ahead = (
            part.repeat(geometry.targets, axis=0) for part in (others, known, ahead)
        )
    last = own[:, -1:]
    if dataset.config.window_scaling:
        own, others = own - last, others - others[:, -1:]
    parts = own, others, known, ahead, np.ones(len(own), np.float32)
    return np.concatenate([part.reshape(len(own), -1) for part in parts], axis=1), last


def _examples(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    designs = (_design(dataset, block) for block in dataset.blocks(origins))
    inputs, last = map(np.concatenate, zip(*designs, strict=True))
    rows, targets = dataset.geometry.target_rows(origins), dataset.geometry.targets
    values, observed = (array[rows, :targets] for array in dataset.resident[:2])
    if dataset.config.independent:
        values, observed = separate_targets(values), separate_targets(observed)
    changes = np.where(observed, values - last, 0)
    return inputs, changes.reshape(len(inputs), -1), observed.reshape(len(inputs), -1)
