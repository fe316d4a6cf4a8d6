"""The same step in seqjax, through the code that every task trains with."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from cases import Case, serve
from flax import nnx

import seqjax
from seqjax.cli import process
from seqjax.layers.linear import linear
from seqjax.training import chunks, devices
from seqjax.training.batches import Batches
from seqjax.training.config import OptimizerConfig
from seqjax.training.step import make_step


class Regressor(nnx.Module):
    def __init__(self, case: Case) -> None:
        rngs, names = nnx.Rngs(0), ("hidden", "recurrent_dropout", "layers", "bidirectional")
        settings = {name: getattr(case, name) for name in names}
        self.layer = seqjax.Recurrent(case.cell, case.features, **settings, rngs=rngs)
        self.head, self.pooled = linear(self.layer.width, 1, rngs), case.pooled

    def loss(self, batch: tuple, key: jax.Array, carry: None) -> tuple:
        (x, y, mask), real = batch
        outputs, last, _ = self.layer(x, mask=mask)
        errors = (self.head(outputs.mean(1) if self.pooled else last) - y)[:, 0] ** 2
        return jnp.where(real, errors, 0).sum(), real.sum(), carry


def gather(data: tuple, examples: jax.Array) -> tuple:
    return jax.tree.map(lambda array: array[examples], data), examples >= 0


def own_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None]:
    config = OptimizerConfig(optimizer="adam", learning_rate=1e-3, schedule="constant", average=0)
    config = config.sized_for(case.batch, case.batch, steps=1)
    data = x, y, case.mask() if case.masked else None
    batches = Batches(data, lambda epoch: np.arange(case.batch)[None], gather)
    step, state, constants = make_step(Regressor(case), Regressor.loss, batches, config)
    state = devices.copied(state)

    def run(steps: int) -> None:
        nonlocal state
        rows = np.tile(batches.plan(0), (steps, 1))
        state, stats = chunks.run_chunk(step, state, constants, rows, seed=0, first_step=0)
        chunks.read_stats(stats, steps)

    return run


if __name__ == "__main__":
    process.tune()
    seqjax.use_all_cores()
    serve(own_step)
