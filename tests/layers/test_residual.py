import jax
import numpy as np
import pytest
from flax import nnx

import seqjax

XS = np.random.default_rng(0).standard_normal((2, 9, 3), np.float32)


def stack(cell, **more):
    return seqjax.Residual(cell, 3, 8, layers=2, context=5, rngs=nnx.Rngs(0), **more)


@pytest.mark.parametrize("cell", ["mlstm", "transformer"])
def test_steps_and_halves_equal_one_call(cell):
    layer = stack(cell)

    @jax.jit
    def each_way(xs):
        def step(states, x):
            return layer.step(x, states)[::-1]

        stepped = jax.lax.scan(step, layer.initial_states(2), xs.swapaxes(0, 1))[1].swapaxes(0, 1)
        second_half = layer(xs[:, 4:], states=layer(xs[:, :4]).states).outputs
        return layer(xs).outputs, stepped, second_half

    whole, stepped, second_half = each_way(XS)
    np.testing.assert_allclose(stepped, whole, atol=1e-3)
    np.testing.assert_allclose(second_half, whole[:, 4:], atol=1e-3)


@pytest.mark.parametrize(
    ("cell", "both"), [("mingru", True), ("transformer", True), ("gru", False)]
)
def test_padding_at_either_end_changes_nothing(cell, both):
    layer = stack(cell, bidirectional=both)
    mask = np.tile((np.arange(9) > 1) & (np.arange(9) < 7), (2, 1))
    padded = np.where(mask[..., None], XS, np.nan)
    found, expected = jax.jit(lambda: (layer(padded, mask=mask), layer(XS[:, 2:7])))()
    np.testing.assert_allclose(found.outputs[:, 2:7], expected.outputs, atol=1e-4)
    np.testing.assert_allclose(found.last, expected.last, atol=1e-4)
    np.testing.assert_allclose(found.states[1][0], expected.states[1][0], atol=1e-4)


def test_attention_is_jaxs_own_but_for_the_positions(monkeypatch):
    monkeypatch.setattr("seqjax.layers.self_attention._rotated", lambda x, places: x)
    mixer, xs = stack("transformer").blocks[0].mixer, np.tile(XS[..., :2], 4)
    q, k, v = (each(xs).reshape(2, 9, 4, 2) for each in (mixer.query, mixer.key, mixer.value))
    with jax.numpy_rank_promotion("allow"):
        expected = jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=(5, 0))
    np.testing.assert_allclose(mixer(xs).outputs, expected.reshape(xs.shape), atol=1e-5)
