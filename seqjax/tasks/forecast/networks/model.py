"""The forecasting model as the training loop sees it: weights, a loss and a forecast."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.windows import Answers, Geometry, Window, separate_targets
from seqjax.tasks.forecast.networks.framing import Forecast
from seqjax.tasks.forecast.networks.strategies import STRATEGIES
from seqjax.training.inference import Inference
from seqjax.training.weights import Weights

_LOSSES = {"mae": jnp.abs, "mse": jnp.square, "weighted_mse": jnp.square, "huber": optax.huber_loss}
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
        self.strategy = STRATEGIES[config.strategy](config, seen, nnx.Rngs(config.seed))

    def forecast(self, window: Window) -> Forecast:
        given = self.strategy.forecast(window.separated() if self.copies > 1 else window)
        if self.copies == 1:
            return given
        return jax.tree.map(lambda a: a.reshape(-1, self.copies, a.shape[1]).swapaxes(1, 2), given)

    def loss(self, batch: tuple[Window, Answers], key: Array, carry: None) -> tuple:
        """The sum of the errors on observed values, and their number."""
        window, answers = batch
        if self.copies > 1:
            window, answers = window.separated(), jax.tree.map(separate_targets, answers)
        given, wanted = self.strategy.training_forecast(window, answers, key)
        error = jnp.where(wanted.observed, given.point - wanted.values, 0)
        losses = _LOSSES[self.error](error)
        if self.error == "weighted_mse":
            losses *= _inverse_variance(window)[..., : error.shape[-1]].reshape(
                len(error), *[1] * (error.ndim - 2), -1
            )
        if self.with_spread:
            # The Laplace likelihood, which is highest where the spread is the mean absolute error.
            nll = jax.lax.stop_gradient(abs(error)) / given.spread + jnp.log(given.spread)
            # Only its gradient counts, so that the loss reads the same with and without it.
            nll = jnp.where(wanted.observed, nll - jax.lax.stop_gradient(nll), 0)
            losses += _SPREAD_WEIGHT * nll
        return losses.sum(), wanted.observed.sum(), carry


def _inverse_variance(window: Window) -> Float[Array, "batch column"]:
    """As in a Tweedie distribution of power 1.5, whose mean is the window's.

    A series' own scale would not do: a later boom raises it, so booms would count for too little.
    """
    real = window.real[..., None]
    level = (abs(window.past - window.zero[:, None]) * real).sum(axis=1) / real.sum(axis=1)
    return window.size**2 / (level * window.size + 0.1) ** 1.5


class NetworkForecaster:
    def __init__(self, model: Model, weights: Weights, config: ForecastConfig) -> None:
        self.inference, self.with_spread = Inference(model, weights), model.with_spread
        states = model.geometry.lookback * config.hidden * model.copies
        fitting = 2 ** int(np.clip(np.log2(_STATES_A_CALL / states), 6, 10))
        self.batch_size = max(config.batch_size, fitting)

    def __call__(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return dataset.in_blocks(functools.partial(self._block, dataset), origins)

    def _block(self, dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        windows, excess = dataset.windows(origins), dataset.excess(origins)
        windows.past[..., : excess.shape[2]] -= excess  # type: ignore[index]
        point, spread = self.inference(windows, self.batch_size, "forecast")
        point += excess
        if not self.with_spread:
            return dataset.restore(point, origins), dataset.deviations(origins)
        above, below = (dataset.restore(point + sign * spread, origins, False) for sign in (1, -1))
        return dataset.restore(point, origins), (above - below) / 2
