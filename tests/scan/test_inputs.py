import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqjax import Affine, cell, find_cell
from seqjax.cells.config import CLASSIC
from seqjax.layers.recurrent import Recurrent
from seqjax.scan.inputs import Lookup, known_products
from seqjax.scan.loop import scan
from seqjax.scan.maps import trace


@cell(mix=Affine("xh"))
def squashes_its_input(maps, state, x):
    return (jnp.tanh(maps.mix(jnp.tanh(x), state[0])),)


@cell(mix=Affine("xh"))
def peeks_at_its_input(maps, state, x):
    return (jnp.tanh(maps.mix(x, state[0])) + x.mean(),)


@cell(gates=Affine("x", biases=(0, 1)))
def has_no_map_of_the_state(maps, state, x):
    dropout_mask, new = jnp.split(maps.gates(x), 2)
    return (jax.nn.sigmoid(dropout_mask) * state[0] + new,)


OWN = [squashes_its_input, peeks_at_its_input, has_no_map_of_the_state]


@pytest.mark.parametrize("found", [*map(find_cell, CLASSIC), *OWN], ids=lambda c: c.step.__name__)
def test_looking_up_products_equals_looking_up_rows(found):
    rng = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: w + 0.1, found.initial_weights(3, 4, rng))
    table, ids = rng.normal(size=(5, 3)).astype("f"), rng.integers(5, size=(2, 6))
    dropout_mask = rng.integers(2, size=(2, 4)).astype("f")

    def total(weights, table, looked_up):
        xs = Lookup(table, ids) if looked_up else table[ids]
        return jnp.sin(
            scan(found, weights, xs, mask=ids > 0, reverse=True, dropout_mask=dropout_mask)[0]
        ).sum()

    both = jax.jit(
        lambda *a: [
            jax.value_and_grad(total, (0, 1))(*a, implementation) for implementation in (0, 1)
        ]
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), *both(weights, table))
    known = known_products(
        trace(found, weights, 3), found.split(weights)[0], Lookup(jnp.array(table), ids)
    )
    assert bool(known) == (found is not OWN[0])


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_wide_inputs_multiplied_beforehand_give_the_same(name):
    rng, found = np.random.default_rng(0), find_cell(name)
    weights, xs = found.initial_weights(256, 4, rng), rng.normal(size=(2, 3, 256)).astype("f")
    mask = np.array([[1, 1, 1], [1, 0, 0]], bool)
    xs[~mask] = np.nan
    assert known_products(trace(found, weights, 256), found.split(weights)[0], xs)

    def total(weights, xs, implementation):
        return jnp.sin(scan(found, weights, xs, mask=mask, implementation=implementation)[0]).sum()

    both = jax.jit(
        lambda *a: [
            jax.grad(total, (0, 1))(*a, implementation) for implementation in ("narrow", "wide")
        ]
    )
    close = functools.partial(np.testing.assert_allclose, atol=2e-5, equal_nan=False)
    jax.tree.map(close, *both(weights, xs))


@pytest.mark.parametrize("found", [find_cell("gru"), OWN[0]], ids=lambda c: c.step.__name__)
def test_a_stack_with_precomputed_products_answers_the_same(found):
    rng = np.random.default_rng(0)
    stack = Recurrent(found, 3, 4, layers=2, bidirectional=True, rngs=nnx.Rngs(0))
    tokens = Lookup(jnp.array(rng.normal(size=(20, 3)), "f"), rng.integers(20, size=(2, 3)))
    before = stack(tokens).outputs
    stack.precompute(tokens.table)
    np.testing.assert_allclose(stack(tokens).outputs, before, atol=1e-6)
    assert all(stack.products) == (found not in OWN)
