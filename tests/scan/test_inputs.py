import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqjax import Affine, cell, find_cell
from seqjax.cells.config import BUILT_IN
from seqjax.scan.inputs import Lookup, projected
from seqjax.scan.loop import scan


@cell(mix=Affine("xh"))
def squashes_its_input(maps, state, x):
    return (jnp.tanh(maps.mix(jnp.tanh(x), state[0])),)


@cell(mix=Affine("xh"))
def peeks_at_its_input(maps, state, x):
    return (jnp.tanh(maps.mix(x, state[0])) + x.mean(),)


@cell(gates=Affine("x", biases=(0, 1)))
def has_no_map_of_the_state(maps, state, x):
    keep, new = jnp.split(maps.gates(x), 2)
    return (jax.nn.sigmoid(keep) * state[0] + new,)


OWN = [squashes_its_input, peeks_at_its_input, has_no_map_of_the_state]


@pytest.mark.parametrize("found", [*map(find_cell, BUILT_IN), *OWN], ids=lambda c: c.step.__name__)
def test_looking_up_products_equals_looking_up_rows(found):
    rng = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: w + 0.1, found.initial_weights(3, 4, rng))
    table, ids = rng.normal(size=(5, 3)).astype("f"), rng.integers(5, size=(2, 6))
    keep = rng.integers(2, size=(2, 4)).astype("f")

    def total(weights, table, looked_up):
        xs = Lookup(table, ids) if looked_up else table[ids]
        return jnp.sin(scan(found, weights, xs, mask=ids > 0, reverse=True, keep=keep)[0]).sum()

    both = jax.jit(lambda *a: [jax.value_and_grad(total, (0, 1))(*a, way) for way in (0, 1)])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), *both(weights, table))
    is_derived = projected(found, weights, Lookup(jnp.array(table), ids))[0] is not found
    assert is_derived == (found not in OWN[:2])
