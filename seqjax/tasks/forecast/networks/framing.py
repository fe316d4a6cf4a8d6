"""How a window is shown to a network, and how the network's answer is read."""

import dataclasses
import functools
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
    padded: bool
    # Whether nothing at a step may depend on a later step of the window.
    causal: bool

    def width(self, past: int, known: int) -> int:
        """Inputs in one recurrent step. The calendar comes once a patch, the rest once a row."""
        changes = self.numeric * (self.changes and not self.difference)
        sizes = self.numeric * (self.padded and self.window_scaling)
        return (
            self.patch * (past + changes + self.future + self.padded) + known - self.future + sizes
        )

    def show(self, window: Window) -> tuple[Float[Array, "batch time input"], Frame]:
        past, known, usual_change = window.past, window.known, window.unit[:, None]
        batch, lookback, columns = past.shape
        centre, unit = jnp.zeros_like(past), jnp.ones_like(past)
        # One-hot columns are left as they are.
        is_number = (jnp.arange(columns) < self.numeric)[None, None]
        change = jnp.diff(past, axis=1, prepend=past[:, :1])
        real, sizes = window.real[..., None].astype(past.dtype), []
        if self.window_scaling:
            # The usual change of a short series would give away what follows the window. But a
            # window's own knows nothing of the leap that a sale day may bring.
            if self.padded and not self.future:
                least = usual_change / min(lookback, 20)
                usual_change = jnp.sqrt(jnp.maximum(self._mean(change**2, real), least**2))
            moved = past - past[:, :1]
            mean = self._mean(moved, real)
            deviations = (
                self._mean(moved**2, real) - mean**2
                if self.causal
                else self._mean((moved - mean) ** 2, real)
            )
            # The usual change keeps a flat window's unit sane.
            centre = jnp.where(is_number, past[:, :1] + mean, centre)
            unit = jnp.where(is_number, jnp.sqrt(deviations.clip(0) + usual_change**2 / 4), unit)
            if self.padded:
                # Scaling hides whether the window moves by a hundredth of its level or by half.
                share = unit / (abs(centre - window.zero[:, None]) + unit)
                sizes = [(1 + jnp.log(share) / 2)[..., : self.numeric]]
        if self.relative and not self.difference:
            centre = jnp.where(is_number, past[:, -1:], centre)
        scaled = (past - centre) / unit
        change = (change / usual_change)[..., : self.numeric]
        if self.difference:
            parts = [change, scaled[..., self.numeric :]]
        else:
            parts = [scaled, change] if self.changes else [scaled]
        ends = slice(self.patch - 1, lookback, self.patch)
        rows = jnp.concatenate([*parts, known[:, :lookback, : self.future]], axis=-1)
        if self.padded:
            rows = jnp.concatenate([rows * real, real], axis=-1)
        patches = rows.reshape(batch, lookback // self.patch, -1)
        once = known[:, ends, self.future :], *(size[:, ends] for size in sizes)
        inputs = jnp.concatenate([patches, *once], axis=-1)
        level = past if self.from_last or self.difference else centre
        unit = jnp.broadcast_to(usual_change, past.shape) if self.difference else unit
        return inputs, Frame(level[:, ends], unit[:, ends])

    def read(self, outputs: Float[Array, "*batch step column kind"], frame: Frame) -> Forecast:
        """The first kind of output is the forecast, and the last is its spread."""
        level, unit = (part[..., None, : outputs.shape[-2]] for part in frame)
        moves = jnp.cumsum(outputs[..., 0], axis=-2) if self.difference else outputs[..., 0]
        return Forecast(level + unit * moves, unit * (jax.nn.softplus(outputs[..., -1]) + 1e-3))

    def _mean(self, values: Array, real: Array) -> Array:
        """Over the real rows. If causal, over those up to each."""
        total = jnp.cumsum if self.causal else functools.partial(jnp.sum, keepdims=True)
        return total(values * real, axis=1) / jnp.maximum(total(real, axis=1), 1)
