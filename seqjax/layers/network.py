"""From --model to the network that reads a sequence: a stack of cells, or a user's own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from seqjax.base import user_code
from seqjax.base.errors import UserError
from seqjax.cells.cell import Cell
from seqjax.cells.table import find_cell
from seqjax.layers.recurrent import Encoded, Recurrent, at_end
from seqjax.layers.residual import Residual
from seqjax.scan.inputs import as_array

_SETTINGS = ("hidden", "layers", "bidirectional", "dropout", "recurrent_dropout")


def make_network(
    config: Any, features: int, rngs: nnx.Rngs, context: int = 0, **changes: Any
) -> Any:
    """It has a `width`, and makes an `Encoded` of sequences and their `mask`.

    `changes` are arguments of `Recurrent` that differ from the config's. `context` is the number of
    steps that a transformer keeps as its state.
    """
    made: Any = changes.pop("cell", config.model)
    if user_code.is_user_code(made):
        made = user_code.load(made)
        if callable(made):
            made = user_code.call(made, vars(config), **changes, features=features, rngs=rngs)
        if isinstance(made, nnx.Module):
            return OwnNetwork(made, features)
        if not isinstance(made, Cell):
            raise UserError(f"--model={config.model} must give a cell or an nnx.Module.")
    settings = {name: getattr(config, name) for name in _SETTINGS} | changes
    if made != "transformer":
        made = find_cell(made) if isinstance(made, str) else made
        made = made.with_options(**{n: v for n, v in vars(config).items() if n in made.options})
        if (config.block or made.block) == "plain":
            return Recurrent(made, features, rngs=rngs, **settings)
    settings.pop("drop_last", None)
    return Residual(made, features, heads=config.heads, context=context, rngs=rngs, **settings)


class OwnNetwork(nnx.Module):
    """Adapts a module that maps [batch, time, feature] to [batch, time, width]."""

    def __init__(self, module: nnx.Module, features: int) -> None:
        self.module, self.features = module, features
        self.takes_mask = "mask" in user_code.parameters_of(module.__call__)
        xs = np.zeros((2, 5, features), np.float32)
        shape = jax.eval_shape(lambda: self._in_evaluation(xs)).shape
        if len(shape) != 3 or shape[:2] != xs.shape[:2]:
            raise UserError(
                f"A network must give [batch, time, width]. For {xs.shape} it gave {shape}."
            )
        self.width = shape[2]

    def __call__(self, xs: Any, *, mask: Any = None) -> Encoded:
        xs = as_array(xs)
        mask = jnp.ones(xs.shape[:2], bool) if mask is None else mask
        xs = jnp.where(mask[..., None], xs, 0)
        outputs = self.module(xs, mask=mask) if self.takes_mask else self.module(xs)
        outputs = outputs.outputs if isinstance(outputs, Encoded) else outputs
        return Encoded(outputs, at_end(outputs, mask))

    def require_causal(self, reason: str) -> None:
        xs = np.random.default_rng(0).standard_normal((1, 8, self.features), np.float32)
        run = jax.jit(self._in_evaluation)
        if not np.allclose(run(xs)[:, :4], run(xs * (np.arange(8) < 4)[:, None])[:, :4], atol=1e-4):
            raise UserError(f"Your network reads later steps, so {reason} would see its answers.")

    def _in_evaluation(self, xs: Any) -> Array:
        copy = nnx.clone(self)
        copy.eval()
        return copy(xs).outputs


class WithContext(nnx.Module):
    """Gives a causal network a state: its last inputs, and which of them are real."""

    def __init__(self, network: Any, features: int, steps: int) -> None:
        self.network, self.shape, self.width = network, (steps, features), network.width

    def initial_states(self, batch: int) -> list:
        return [
            (np.zeros((batch, *self.shape), np.float32), np.zeros((batch, self.shape[0]), bool))
        ]

    def __call__(self, xs: Any, *, mask: Any = None, states: Any = None) -> Encoded:
        xs, steps = as_array(xs), self.shape[0]
        mask = jnp.ones(xs.shape[:2], bool) if mask is None else mask
        ((before, real),) = states or self.initial_states(len(xs))
        xs, mask = jnp.concatenate([before, xs], 1), jnp.concatenate([real, mask], 1)
        outputs = self.network(xs, mask=mask).outputs[:, steps:]
        return Encoded(outputs, outputs[:, -1], [(xs[:, -steps:], mask[:, -steps:])])
