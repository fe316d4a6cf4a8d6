"""How a window is shown to a network, and how the network's answer is read."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from seqjax.tasks.forecast.data.windows import Window


class Forecast(NamedTuple):
    point: Float[Array, "*batch step column"]
    # The expected size of the error. Intervals are multiples of it.
    spread: Float[Array, "*batch step column"]


class Frame(NamedTuple):
    """At each recurrent step, the zero and the unit in which the network answers."""

    level: Float[Array, "*batch column"]
    unit: Float[Array, "*batch column"]


@dataclasses.dataclass(frozen=True)
class Framing:
    numeric: int
    future: int
    patch: int
    window_scaling: bool
    from_last: bool
    relative: bool
    changes: bool
    difference: bool
    # Whether nothing at a step may depend on a later step of the window.
    causal: bool

    def width(self, past: int, known: int) -> int:
        """Inputs in one recurrent step. The calendar comes once a patch, the rest once a row."""
        changes = self.numeric * (self.changes and not self.difference)
        return self.patch * (past + changes + self.future) + known - self.future

    def show(self, window: Window) -> tuple[Float[Array, "batch time input"], Frame]:
        past, known, usual_change = window.past, window.known, window.unit[:, None]
        batch, lookback, columns = past.shape
        centre, unit = jnp.zeros_like(past), jnp.ones_like(past)
        # One-hot columns are left as they are.
        is_number = (jnp.arange(columns) < self.numeric)[None, None]
        if self.window_scaling:
            mean, variance = self._moments(past)
            # The usual change keeps a flat window's unit sane.
            centre = jnp.where(is_number, mean, centre)
            unit = jnp.where(is_number, jnp.sqrt(variance + usual_change**2 / 4), unit)
        if self.relative and not self.difference:
            centre = jnp.where(is_number, past[:, -1:], centre)
        scaled = (past - centre) / unit
        change = (jnp.diff(past, axis=1, prepend=past[:, :1]) / usual_change)[..., : self.numeric]
        if self.difference:
            parts = [change, scaled[..., self.numeric :]]
        else:
            parts = [scaled, change] if self.changes else [scaled]
        ends = slice(self.patch - 1, lookback, self.patch)
        rows = jnp.concatenate([*parts, known[:, :lookback, : self.future]], axis=-1)
        patches = rows.reshape(batch, lookback // self.patch, -1)
        inputs = jnp.concatenate([patches, known[:, ends, self.future :]], axis=-1)
        level = past if self.from_last or self.difference else centre
        unit = jnp.broadcast_to(usual_change, past.shape) if self.difference else unit
        return inputs, Frame(level[:, ends], unit[:, ends])

    def read(self, outputs: Float[Array, "*batch step column kind"], frame: Frame) -> Forecast:
        """The first kind of output is the forecast, and the last is its spread."""
        level, unit = (part[..., None, : outputs.shape[-2]] for part in frame)
        moves = jnp.cumsum(outputs[..., 0], axis=-2) if self.difference else outputs[..., 0]
        return Forecast(level + unit * moves, unit * (jax.nn.softplus(outputs[..., -1]) + 1e-3))

    def _moments(self, past: Array) -> tuple[Array, Array]:
        if not self.causal:
            return past.mean(axis=1, keepdims=True), past.var(axis=1, keepdims=True)
        moved, counts = past - past[:, :1], jnp.arange(1, past.shape[1] + 1)[None, :, None]
        mean = jnp.cumsum(moved, axis=1) / counts
        return past[:, :1] + mean, jnp.maximum(jnp.cumsum(moved**2, axis=1) / counts - mean**2, 0)
