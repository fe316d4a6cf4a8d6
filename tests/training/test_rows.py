import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqjax.data.buckets import rows_in_use
from seqjax.training import chunks, devices
from seqjax.training.config import OptimizerConfig
from seqjax.training.descent import start_descent
from seqjax.training.feeding import Bucket
from seqjax.training.rows import Table

# Two shapes. Row 2 is read only at the first step, and row 5 never.
IDS = [np.array([[[2], [3]], [[3], [4]]]), np.array([[[3, 4], [4, 4]]])]
ORDER = np.array([[0, 0], [1, 0], [0, 1], [1, 0]])


class Summer(nnx.Module):
    def __init__(self):
        self.table = nnx.Param(np.arange(12, dtype="f").reshape(6, 2))
        self.weight = nnx.Param(np.ones(2, "f"))

    def loss(self, key, ids, keys):
        return jnp.square(self.table[...][ids] @ self.weight[...]).sum(), jnp.float32(len(ids))


def trained(updates, steps=4, **settings):
    data = [Bucket(ids, rows_in_use(ids, 6) if updates else None) for ids in map(np.copy, IDS)]
    config = OptimizerConfig(schedule="constant", learning_rate=0.1, **settings).sized_for(8, 2, 4)
    table = updates and Table(0, updates)
    method, state, constants = start_descent(Summer(), Summer.loss, data, config, table)
    state, _ = chunks.run_chunk(method, devices.copied(state), constants, ORDER[:steps], 0, 0)
    return method.packing.unpacked(jax.device_get(state.params))


def test_working_on_the_rows_in_use_is_the_same_optimizer():
    jax.tree.map(np.testing.assert_allclose, trained("all"), trained(None))


def test_sparse_updates_equal_sgd_and_let_adams_unused_rows_stand_still():
    jax.tree.map(np.testing.assert_allclose, *(trained(u, optimizer="sgd") for u in ("used", None)))
    assert (trained("used")[0][2] == trained("used", steps=1)[0][2]).all()
    assert (trained("used")[0][5] == [10, 11]).all()
    assert trained("all")[0][2] != pytest.approx(trained("all", steps=1)[0][2])


def test_a_frozen_table_does_not_even_decay():
    table, weight = trained("none")
    assert (table.ravel() == np.arange(12)).all() and (weight != 1).all()
