"""The same step in seqjax, through the code that every task trains with."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from cases import Case, serve
from flax import nnx

import seqjax
from seqjax.cli import process
from seqjax.layers.basic import Dense
from seqjax.layers.config import NetworkConfig
from seqjax.layers.recurrent import Recurrent
from seqjax.training import chunks, devices
from seqjax.training.config import OptimizerConfig
from seqjax.training.descent import start_descent


class Regressor(nnx.Module):
    def __init__(self, case: Case) -> None:
        rng = np.random.default_rng(0)
        names = "hidden", "recurrent_dropout", "layers", "bidirectional"
        config = NetworkConfig(**{name: getattr(case, name) for name in names})
        self.layer = Recurrent(seqjax.find_cell(case.cell), case.features, config, rng)
        self.head = Dense(self.layer.width, 1, rng)

    def loss(
        self, data: tuple, examples: jax.Array, keys: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        x, y, mask = jax.tree.map(lambda array: array[examples], data)
        errors = (self.head(self.layer(x, keys, mask=mask).last) - y)[:, 0] ** 2
        return jnp.where(examples >= 0, errors, 0).sum(), (examples >= 0).sum(dtype=jnp.float32)


def own_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None]:
    config = OptimizerConfig(optimizer="adam", learning_rate=1e-3, schedule="constant", average=0)
    config = config.sized_for(case.batch, case.batch, steps=1)
    data = x, y, case.mask() if case.masked else None
    method, state, constants = start_descent(Regressor(case), Regressor.loss, data, config)
    state = devices.copied(state)

    def run(steps: int) -> None:
        nonlocal state
        batches = np.tile(np.arange(case.batch), (steps, 1))
        state, stats = chunks.run_chunk(method, state, constants, batches, seed=0, first_step=0)
        chunks.read_stats(stats, steps)

    return run


if __name__ == "__main__":
    process.tune()
    seqjax.use_all_cores()
    serve(own_step)
