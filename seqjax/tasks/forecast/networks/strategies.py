"""Horizon strategies. Each is a way to `forecast`, and what it is trained to give."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from seqjax.base.errors import UserError
from seqjax.layers.dropout import uniform
from seqjax.layers.network import OwnNetwork, make_network
from seqjax.layers.recurrent import Encoded
from seqjax.layers.variables import Hyperparameter
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.windows import Answers, Geometry, Window
from seqjax.tasks.forecast.networks.framing import Forecast, Frame
from seqjax.tasks.forecast.networks.network import Encoder, Head, Shortcut
from seqjax.tasks.forecast.networks.profiles import Profiles


def at(tree: Any, *index: Any) -> Any:
    """Indexes the axes after the batch axis, in every array."""
    return jax.tree.map(lambda array: array[:, *index], tree)


class Direct(nnx.Module):
    """All steps at once, from the last state. With one step to give, this is `single`."""

    def __init__(self, config: ForecastConfig, geometry: Geometry, rngs: nnx.Rngs) -> None:
        self.geometry = geometry
        self.encoder = Encoder(config, geometry, rngs)
        shape = (*self.given_at_once(), 2 if config.quantiles else 1)
        self.head = Head(self.head_inputs(config), shape, geometry.future, rngs)
        ahead = geometry.steps[: 1 if config.strategy == "recursive" else None]
        from_last = config.from_last or config.difference or config.relative
        self.shortcut = (
            Shortcut(geometry.lookback, len(ahead), from_last) if config.shortcut else None
        )
        sizes = self.encoder.network.width, ahead, shape[1]
        self.profiles = Profiles(config, geometry, *sizes, rngs) if config.profiles else None

    def given_at_once(self) -> tuple[int, int]:
        """The steps and columns that come from one state."""
        return len(self.geometry.steps), self.geometry.targets

    def head_inputs(self, config: ForecastConfig) -> int:
        return self.encoder.network.width

    def forecast(self, window: Window) -> Forecast:
        return self._from_last_state(window, self._horizon())

    def training_forecast(
        self, window: Window, answers: Answers, key: Array
    ) -> tuple[Forecast, Answers]:
        """What the network says in training, and what it should have said."""
        rows = self._horizon()
        return self._from_last_state(window, rows), at(answers, rows, slice(self.geometry.targets))

    def _horizon(self) -> slice:
        return slice(-len(self.geometry.steps), None)

    def _from_last_state(self, window: Window, rows: slice) -> Forecast:
        encoded, frame = self.encoder(window)
        given = self.encoder.framing.read(
            self.head(encoded.last, window.known[:, rows]), at(frame, -1)
        )
        return given._replace(point=given.point + self._added_at_end(window, encoded, frame, rows))

    def _added_at_end(self, window: Window, encoded: Encoded, frame: Frame, rows: slice) -> Array:
        states, known = encoded.last[:, None], window.known[:, None, rows]
        return self._added(window, states, known, at(frame, slice(-1, None)))[:, 0]

    def _added(
        self,
        window: Window,
        states: Float[Array, "batch origin width"],
        known: Float[Array, "batch origin step known"],
        frame: Frame,
    ) -> Float[Array, "batch origin step column"]:
        """What the shortcut and the profiles add, at the window's last recurrent steps."""
        (batch, count, steps, _), (_, columns, _) = known.shape, self.head.shape
        origins, added = self._origins()[-count:], jnp.zeros((batch, count, steps, columns))
        if self.shortcut:
            added += self.shortcut(window.past[..., :columns], frame.level[..., :columns], origins)
        if self.profiles:
            past, real = window.past[:, None], window.real[:, None]
            if count > 1:
                rows = np.array(origins)[:, None] + np.arange(-self.geometry.lookback, 0)
                past = window.past[:, rows.clip(0)]
                real = window.real[:, rows.clip(0)] & (rows >= 0)[None]
            each = jax.tree.map(
                lambda a: jax.lax.collapse(a, 0, 2), (states, past, real, known, frame)
            )
            added += self.profiles(*each).reshape(added.shape)
        return added

    def _origins(self) -> range:
        """The rows that have been read after each recurrent step."""
        patch = self.encoder.framing.patch
        return range(patch, self.geometry.lookback + 1, patch)


class Recursive(Direct):
    """Learns one step of every column, then slides the window over its own output."""

    def given_at_once(self) -> tuple[int, int]:
        return 1, self.geometry.past

    def forecast(self, window: Window) -> Forecast:
        lookback = self.geometry.lookback
        real = jnp.pad(window.real, ((0, 0), (0, self.geometry.horizon)), constant_values=True)

        def slide(past: Array, step: Array) -> tuple[Array, Forecast]:
            known = jax.lax.dynamic_slice_in_dim(window.known, step, lookback + 1, axis=1)
            shown = window._replace(
                past=past,
                known=known,
                real=jax.lax.dynamic_slice_in_dim(real, step, lookback, axis=1),
            )
            ahead = self._from_last_state(shown, slice(-1, None))
            past = jnp.concatenate([past[:, 1:], ahead.point], axis=1)
            return past, at(ahead, 0, slice(self.geometry.targets))

        _, steps = jax.lax.scan(slide, window.past, jnp.arange(self.geometry.horizon))
        return _batch_first(steps)

    def training_forecast(
        self, window: Window, answers: Answers, key: Array
    ) -> tuple[Forecast, Answers]:
        next_row = slice(self.geometry.lookback, self.geometry.lookback + 1)
        return self._from_last_state(window, next_row), at(answers, next_row)


class Seq2Seq(Direct):
    """Learns to give the whole horizon at every input step. The last step's is the forecast."""

    def training_forecast(
        self, window: Window, answers: Answers, key: Array
    ) -> tuple[Forecast, Answers]:
        encoded, frame = self.encoder(window)
        geometry = self.geometry

        def horizons(array: Array) -> Array:
            return jnp.stack(
                [array[:, first : first + geometry.horizon] for first in self._origins()], axis=1
            )

        known = horizons(window.known)
        given = self.encoder.framing.read(self.head(encoded.outputs, known), frame)
        point = given.point + self._added(window, encoded.outputs, known, frame)
        values, observed = jax.tree.map(horizons, at(answers, ..., slice(geometry.targets)))
        has_begun = window.real[:, np.array(self._origins()) - 1, None, None]
        return given._replace(point=point), Answers(values, observed & has_begun)


class EncoderDecoder(Direct):
    """A second network starts from the first one's state and unrolls the horizon, a patch a step.

    It is fed its own last output or, in training and with the teacher-forcing ratio, the truth.
    """

    def __init__(self, config: ForecastConfig, geometry: Geometry, rngs: nnx.Rngs) -> None:
        super().__init__(config, geometry, rngs)
        inputs = self.encoder.framing.patch * (geometry.targets + geometry.known)
        if isinstance(self.encoder.network, OwnNetwork):
            raise UserError("--strategy=encoder_decoder needs a recurrent cell, not a network.")
        self.decoder = make_network(config, inputs, rngs, self.encoder.context, bidirectional=False)
        self.teacher_forcing = Hyperparameter(np.asarray(config.teacher_forcing, np.float32))

    def given_at_once(self) -> tuple[int, int]:
        return self.encoder.framing.patch, self.geometry.targets

    def head_inputs(self, config: ForecastConfig) -> int:
        return self.encoder.network.width // getattr(self.encoder.network, "directions", 1)

    def forecast(self, window: Window) -> Forecast:
        return self._unroll(window, None, None)

    def training_forecast(
        self, window: Window, answers: Answers, key: Array
    ) -> tuple[Forecast, Answers]:
        answers = at(answers, ..., slice(self.geometry.targets))
        return self._unroll(window, answers, key), at(answers, self._horizon())

    def _unroll(self, window: Window, answers: Answers | None, key: Any) -> Forecast:
        framing, geometry, batch = self.encoder.framing, self.geometry, len(window.past)
        encoded, frames = self.encoder(window)
        frame: Frame = at(frames, -1, slice(geometry.targets))
        steps = -(-geometry.horizon // framing.patch)

        def patches(array: Array) -> Array:
            spare = steps * framing.patch - geometry.horizon
            ahead = jnp.pad(array[:, -geometry.horizon :], ((0, 0), (0, spare), (0, 0)))
            return ahead.reshape(batch, steps, framing.patch, array.shape[-1]).swapaxes(0, 1)

        def step(carry: tuple, inputs: tuple) -> tuple[tuple, Forecast]:
            (states, before), (time, known, linear, truth) = carry, inputs
            shown = (before - frame.level[:, None]) / frame.unit[:, None]
            x = jnp.concatenate([shown, known], axis=-1).reshape(batch, -1)
            output, states = self.decoder.step(x, states, key, time)
            start = frame._replace(level=before[:, -1]) if framing.difference else frame
            given = framing.read(self.head(output, known), start)
            given = given._replace(point=given.point + linear)
            if truth is None:
                return (states, given.point), given
            tosses = uniform(key, -1 - time, (batch, 1, 1))
            forced = (tosses < self.teacher_forcing[...]) & truth.observed
            return (states, jnp.where(forced, truth.values, given.point)), given

        # A part of the state that is as wide as the input cannot pass to the decoder.
        both = self.encoder.network.merged(encoded.states), self.decoder.initial_states(batch)
        states = jax.tree.map(lambda given, own: given if given.shape == own.shape else own, *both)
        last_patch = window.past[:, -framing.patch :, : geometry.targets]
        linear = self._added_at_end(window, encoded, frames, self._horizon())
        inputs = jnp.arange(steps), *jax.tree.map(patches, (window.known, linear, answers))
        _, given = jax.lax.scan(step, (states, last_patch), inputs)
        joined = jax.tree.map(lambda a: a.reshape(batch, -1, geometry.targets), _batch_first(given))
        return at(joined, slice(geometry.horizon))


STRATEGIES = {
    "direct": Direct,
    "single": Direct,
    "recursive": Recursive,
    "seq2seq": Seq2Seq,
    "encoder_decoder": EncoderDecoder,
}


def _batch_first(steps: Forecast) -> Forecast:
    return jax.tree.map(lambda array: array.swapaxes(0, 1), steps)
