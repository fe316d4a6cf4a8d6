"""The scan, the stack and the decoders inside a user's own code.

A CPU scans a batch of 63 in one implementation, and a batch of 64 in the other.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import seqjax
from seqjax.scan import scan, step

XS = np.random.default_rng(0).standard_normal((64, 4, 3), np.float32)
MASK = np.random.default_rng(1).random((64, 5), np.float32)
LSTM = seqjax.find_cell("lstm")
WEIGHTS = LSTM.initial_weights(3, 5, np.random.default_rng(0))
either_batch = pytest.mark.parametrize("batch", [63, 64])


def by_scan(weights, xs, mask, cell=LSTM):
    return jnp.sin(scan(cell, weights, xs, dropout_mask=mask)[0]).sum()


def by_loop(weights, xs, mask, cell=LSTM):
    state, total = cell.initial_state(weights, len(xs)), 0
    for x in xs.swapaxes(0, 1):
        output, state = step(cell, weights, x, state, mask)
        total += jnp.sin(output).sum()
    return total


def assert_close(found, expected, tolerance=1e-4):
    for pair in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(*pair, rtol=tolerance, atol=tolerance)


TRANSFORMS = {
    "grad": lambda f: jax.grad(f, (0, 1, 2)),
    "jvp": lambda f: lambda *given: jax.jvp(f, given, given),
    "jvp of grad": lambda f: lambda *given: jax.jvp(jax.grad(f), given, given),
    "grad of grad": lambda f: jax.grad(lambda *given: optax.tree.norm(jax.grad(f)(*given))),
    "vmap": lambda f: lambda w, xs, m: jax.vmap(f, (None, 0, None))(w, jnp.stack([xs, -xs]), m),
}


@either_batch
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_equal_those_of_a_plain_loop(batch, name):
    given = WEIGHTS, XS[:batch], MASK[:batch]
    assert_close(*(jax.jit(TRANSFORMS[name](f))(*given) for f in (by_scan, by_loop)), 1e-3)


@either_batch
def test_float64_is_kept_throughout(batch):
    with jax.enable_x64():
        given = jax.tree.map(np.float64, (WEIGHTS, XS[:batch], MASK[:batch]))
        assert_close(*(jax.jit(jax.grad(f))(*given) for f in (by_scan, by_loop)), 1e-11)
        layer = seqjax.Recurrent("gru", 3, 5, dropout=0.1, rngs=nnx.Rngs(0))
        assert layer(given[1]).last.dtype == np.float64
        assert layer(XS[:batch]).last.dtype == np.float32


@either_batch
def test_a_value_that_a_cell_closes_over_gets_its_gradient(batch):
    def total(leak, run):
        @seqjax.cell(mix=seqjax.Affine("xh"))
        def leaky(maps, state, x):
            return (leak * state[0] + jnp.tanh(maps.mix(x, state[0])),)

        weights = leaky.initial_weights(3, 5, np.random.default_rng(0))
        return run(weights, XS[:batch], None, leaky)

    assert_close(*(jax.jit(jax.grad(total), static_argnums=1)(0.5, f) for f in (by_scan, by_loop)))


def test_an_exported_stack_takes_any_batch_size():
    layer = seqjax.Recurrent("lstm", 3, 5, layers=2, bidirectional=True, rngs=nnx.Rngs(0))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, time, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda xs: layer(xs).last))(shape)
    for batch in (63, 64):
        assert_close(exported.call(XS[:batch]), layer(XS[:batch]).last)


@either_batch
def test_it_trains_inside_a_plain_flax_model(batch):
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.layer = seqjax.Recurrent("gru", 3, 8, dropout=0.1, rngs=rngs)
            self.head = nnx.Linear(8, 1, rngs=rngs)

        def __call__(self, xs):
            return self.head(self.layer(xs).last)[:, 0]

    def loss(model):
        return jnp.mean((model(XS[:batch]) - XS[:batch, -1, 0]) ** 2)

    @nnx.jit
    def train_step(model, optimizer):
        optimizer.update(model, nnx.grad(loss)(model))

    model = nnx.jit(Model)(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)
    for _ in range(60):
        train_step(model, optimizer)
    assert nnx.jit(loss)(model) != nnx.jit(loss)(model)
    model.eval()
    assert nnx.jit(loss)(model) == nnx.jit(loss)(model) < 0.05


def test_steps_equal_a_call_and_a_bidirectional_stack_has_none():
    layer = seqjax.Recurrent("lstm", 3, 5, layers=2, rngs=nnx.Rngs(0))
    states = layer.initial_states(64)
    for x in XS.swapaxes(0, 1):
        output, states = layer.step(x, states)
    assert_close(output, layer(XS).last)
    both = seqjax.Recurrent("lstm", 3, 5, bidirectional=True, rngs=nnx.Rngs(0))
    with pytest.raises(ValueError, match="bidirectional"):
        both.step(XS[:, 0], both.initial_states(64))


def test_sampling_takes_jax_keys():
    logits, keys = jnp.log(jnp.array([[0.2, 0.8]] * 500)), jax.random.split(jax.random.key(0), 4)
    tokens = seqjax.unroll(
        lambda s, _: (s, logits), (), jnp.zeros(500, int), seqjax.Sampling(), keys
    )
    assert tokens.shape == (500, 4) and tokens.mean() == pytest.approx(0.8, abs=0.03)
