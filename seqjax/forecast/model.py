"""The forecasting model as the training loop sees it: weights, a loss and a forecast."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array

from seqjax.draws import branch
from seqjax.forecast.config import ForecastConfig
from seqjax.forecast.dataset import Dataset
from seqjax.forecast.framing import Forecast
from seqjax.forecast.strategies import STRATEGIES
from seqjax.forecast.windows import Geometry, Resident, Window, separate_targets
from seqjax.training.applied import Applied

_LOSSES = {"mae": jnp.abs, "mse": jnp.square, "huber": optax.huber_loss}
# Small, so that asking for quantiles costs the point forecast little.
_SPREAD_WEIGHT = 0.1
# A small model forecasts more windows in a call than it trains on, or calling would cost the most.
_STATES_A_CALL = 2**21


class Model(nnx.Module):
    def __init__(self, config: ForecastConfig, geometry: Geometry) -> None:
        self.geometry, self.error, self.with_spread = geometry, config.loss, bool(config.quantiles)
        self.copies = geometry.targets if config.independent else 1
        seen = (
            dataclasses.replace(geometry, targets=1, numeric=1, past=1)
            if config.independent
            else geometry
        )
        self.strategy = STRATEGIES[config.strategy](
            config, seen, np.random.default_rng(config.seed)
        )

    def forecast(self, window: Window) -> Forecast:
        given = self.strategy.forecast(window.separated() if self.copies > 1 else window)
        if self.copies == 1:
            return given
        return jax.tree.map(lambda a: a.reshape(-1, self.copies, a.shape[1]).swapaxes(1, 2), given)

    def loss(self, data: Resident, origins: Array, keys: Array) -> tuple[Array, Array]:
        """The sum of the errors on observed values, and their number."""
        rows = self.geometry.rows(jnp.maximum(origins, 0))
        window, answers = self.geometry.cut(data, rows), self.geometry.answers(data, rows)
        answers = answers._replace(observed=answers.observed & (origins >= 0)[:, None, None])
        if self.copies > 1:
            window, answers = window.separated(), jax.tree.map(separate_targets, answers)
            keys = branch(keys[:, None], jnp.arange(self.copies)[None]).ravel()
        given, wanted = self.strategy.practise(window, answers, keys)
        error = jnp.where(wanted.observed, given.point - wanted.values, 0)
        losses = _LOSSES[self.error](error)
        if self.with_spread:
            # The Laplace likelihood, which is highest where the spread is the mean absolute error.
            surprise = jax.lax.stop_gradient(abs(error)) / given.spread + jnp.log(given.spread)
            # Only its gradient counts, so that the loss reads the same with and without it.
            surprise = jnp.where(wanted.observed, surprise - jax.lax.stop_gradient(surprise), 0)
            losses += _SPREAD_WEIGHT * surprise
        return losses.sum(), wanted.observed.sum(dtype=jnp.float32)


class NetworkForecaster:
    def __init__(self, model: Model, params: Any, config: ForecastConfig) -> None:
        self.applied, self.with_spread = Applied.of(model, params), model.with_spread
        states = model.geometry.lookback * (config.hidden or 1) * model.copies
        fitting = 2 ** int(np.clip(np.log2(_STATES_A_CALL / states), 6, 10))
        self.batch_size = max(config.batch_size or 1, fitting)

    def __call__(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        windows, excess = dataset.windows(origins), dataset.excess(origins)
        windows.past[..., : excess.shape[2]] -= excess  # type: ignore[index]
        point, spread = self.applied(windows, self.batch_size, "forecast")
        point += excess
        if not self.with_spread:
            return dataset.restore(point, origins), dataset.deviations(origins)
        above, below = (dataset.restore(point + sign * spread, origins, False) for sign in (1, -1))
        return dataset.restore(point, origins), (above - below) / 2
