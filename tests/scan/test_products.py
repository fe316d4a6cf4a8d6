import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqjax import find_cell
from seqjax.scan.inputs import Lookup
from seqjax.scan.loop import scan
from seqjax.scan.products import matmul, transposed


@pytest.mark.parametrize("batch", [1, 3, 32])
def test_bfloat16_runs_around_transposes_and_only_rounds(batch):
    """Large enough for a CPU's bfloat16 kernels, which fail at run time on a folded transpose."""
    rng, gru = np.random.default_rng(0), find_cell("gru")
    weights, table = gru.initial_weights(64, 64, rng), rng.normal(0, 0.3, (96, 64)).astype("f")
    ids = rng.integers(96, size=(batch, 4))

    def total(weights, table):
        outputs = scan(gru, weights, Lookup(table, ids), implementation="wide")[0]
        return jnp.sin(matmul(outputs, transposed(table)) + matmul(outputs, table.T)).mean()

    exact = jax.jit(jax.grad(total, (0, 1)))(weights, table)
    with jax.default_matmul_precision("bfloat16"):
        rounded = jax.jit(jax.grad(total, (0, 1)))(weights, table)
    for found, wanted in zip(*map(jax.tree.leaves, (rounded, exact)), strict=True):
        assert 0 < np.linalg.norm(found - wanted) < 0.02 * np.linalg.norm(wanted)
