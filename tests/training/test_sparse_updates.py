import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqjax.data.buckets import rows_in_use
from seqjax.training import chunks, devices
from seqjax.training.batches import Batches, Bucket
from seqjax.training.config import OptimizerConfig
from seqjax.training.step import make_step

# Two shapes. Row 2 is read only at the first step, and row 5 never.
IDS = [np.array([[[2], [3]], [[3], [4]]]), np.array([[[3, 4], [4, 4]]])]
ORDER = np.array([[0, 0], [1, 0], [0, 1], [1, 0]])


class Summer(nnx.Module):
    def __init__(self):
        self.table = nnx.Param(np.arange(12, dtype="f").reshape(6, 2))
        self.weight = nnx.Param(np.ones(2, "f"))

    def loss(self, ids, key, carry):
        return jnp.square(self.table[...][ids] @ self.weight[...]).sum(), len(ids), carry


def trained(sparse, steps=4, **settings):
    data = [Bucket(ids, rows_in_use(ids, 6) if sparse else None) for ids in map(np.copy, IDS)]
    config = OptimizerConfig(schedule="constant", learning_rate=0.1, **settings).sized_for(8, 2, 4)
    step, state, constants = make_step(Summer(), Summer.loss, Batches(data, None), config)
    state, _ = chunks.run_chunk(step, devices.copied(state), constants, ORDER[:steps], 0, 0)
    return jax.device_get(state.params)


def test_sparse_updates_equal_sgd_and_let_adams_unused_rows_stand_still():
    jax.tree.map(np.testing.assert_allclose, *(trained(s, optimizer="sgd") for s in (True, False)))
    assert (trained(True)["table"][2] == trained(True, steps=1)["table"][2]).all()
    assert (trained(True)["table"][5] == [10, 11]).all()
    assert trained(False)["table"][2] != pytest.approx(trained(False, steps=1)["table"][2])
