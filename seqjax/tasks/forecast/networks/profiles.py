"""Simple forecasts from the window itself, which the network weighs at each step ahead.

A state of a few numbers holds a season's shape badly. It does well at judging how far to trust one.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from seqjax.layers.linear import linear
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.windows import Geometry
from seqjax.tasks.forecast.networks.framing import Frame

_UNITS, _RECENT = 32, 3


class Profiles(nnx.Module):
    def __init__(
        self,
        config: ForecastConfig,
        geometry: Geometry,
        width: int,
        steps: np.ndarray,
        columns: int,
        rngs: nnx.Rngs,
    ) -> None:
        """`steps` are those ahead, counted from 1."""
        seasons = (rows / geometry.rate for rows in (config.season, config.long_season))
        self.seasons = tuple(int(s) for s in seasons if s % 1 == 0 and 1 < s <= geometry.lookback)
        self.steps, self.columns = tuple(steps.tolist()), columns
        past = np.zeros((1, 1, geometry.lookback), np.float32)
        first = [weight for _, weight in self._candidates(past, past == 0, np)]
        self.from_state = linear(width, columns * _UNITS, rngs)
        self.from_step = linear(len(first) + geometry.known, _UNITS, rngs)
        self.positions = nnx.Param(np.zeros((len(steps), _UNITS), np.float32))
        self.head = linear(_UNITS, len(first) + 1, rngs, gain=0.1)
        nnx.update(self.head, {"bias": np.array([*first, 0], np.float32)})

    def __call__(
        self,
        state: Float[Array, "batch width"],
        past: Float[Array, "batch lookback column"],
        real: Bool[Array, "batch lookback"],
        known: Float[Array, "batch step known"],
        frame: Frame,
    ) -> Float[Array, "batch step column"]:
        """What to add to the frame's level."""
        level, unit = (part[:, : self.columns, None] for part in frame)
        past = (past[..., : self.columns].swapaxes(1, 2) - level) / unit
        shape = (len(past), self.columns, len(self.steps))
        found = self._candidates(past, real[:, None], jnp)
        candidates = jnp.stack([jnp.broadcast_to(each, shape) for each, _ in found], axis=-1)
        known = jnp.broadcast_to(known[:, None], (*shape, known.shape[-1]))
        hidden = self.from_step(jnp.concatenate([candidates, known], axis=-1))
        hidden += self.from_state(state).reshape(*shape[:2], 1, -1) + self.positions[None, None]
        weights = self.head(jax.nn.relu(hidden))
        return (unit * (weights[..., -1] + (weights[..., :-1] * candidates).sum(-1))).swapaxes(1, 2)

    def _candidates(self, past: Any, real: Any, xp: Any) -> Iterator[tuple[Array, float]]:
        """Each, with its weight before training. Time is the last axis."""

        def mean(values: Array, real: Array, axis: int = -1) -> Array:
            total, count = (part.sum(axis, keepdims=True) for part in (values * real, real))
            return total / xp.maximum(count, 1)

        steps, lag = np.array(self.steps), max(self.seasons, default=1)
        yield mean(past, real), 0
        drift = mean(past[..., lag:] - past[..., :-lag], real[..., :-lag]) / lag
        yield drift * steps[None, None].astype(np.float32), 0
        for season in self.seasons:
            count, start = past.shape[-1] // season, 0.8 * (season == lag)
            rows, whole = (
                part[..., -count * season :].reshape(*part.shape[:2], count, season)
                for part in (past, real)
            )
            yield mean(rows[:, :, -1], whole[:, :, -1]), start
            whole = whole[..., :1]
            shapes = (rows - rows.mean(-1, keepdims=True)) * whole
            recent = [shapes[:, :, -k] for k in range(1, min(count, _RECENT) + 1)]
            usual = mean(shapes, whole, axis=2)[:, :, 0]
            yield usual[..., -1:], 0
            if len(recent) == 3:  # Their median, which one holiday does not move.
                a, b, c = recent
                recent.append(xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c)))
            for shape in (*recent, usual):
                yield shape[..., (steps - 1) % season], start / (len(recent) + 1)
