import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from seqjax.layers.config import NetworkConfig
from seqjax.layers.feedforward import CausalConvolution
from seqjax.layers.recurrent import Recurrent

XS = np.random.default_rng(0).standard_normal((3, 6, 2), np.float32)


def stack(name="lstm", **settings):
    return Recurrent(name, 2, 16, **settings, rngs=nnx.Rngs(0))


DEEP = stack(layers=2, bidirectional=True, recurrent_dropout=0.3)
run_deep = jax.jit(lambda xs, mask: nnx.clone(DEEP)(xs, mask=mask))


@given(st.integers(1, 6), st.booleans(), st.sampled_from([0, 1e9, np.nan]))
def test_padding_and_other_rows_change_no_output(length, pad_in_front, filler):
    steps = slice(6 - length, 6) if pad_in_front else slice(length)
    xs, mask = np.full_like(XS, filler), np.zeros((3, 6), bool)
    xs[1, steps], mask[1, steps], mask[2] = XS[0, :length], True, True
    padded = run_deep(xs, mask)
    alone = run_deep(XS[[2, 0, 1]], np.tile(np.arange(6) < length, (3, 1)))
    np.testing.assert_allclose(padded.outputs[1, steps], alone.outputs[1, :length], atol=1e-5)
    np.testing.assert_allclose(padded.last[1], alone.last[1], atol=1e-5)


def test_the_last_state_of_each_direction_has_read_the_whole_sequence():
    outputs, last, _ = stack(bidirectional=True)(XS)
    np.testing.assert_array_equal(last, np.hstack([outputs[:, -1, :16], outputs[:, 0, 16:]]))


def test_a_stack_starts_from_given_states():
    layer = stack(layers=2)
    second_half = layer(XS[:, 3:], states=layer(XS[:, :3]).states)
    np.testing.assert_allclose(second_half.outputs, layer(XS).outputs[:, 3:], atol=1e-6)


def test_dropout_follows_the_last_layer_and_only_in_training():
    layer = stack(dropout=0.5)
    dropped = layer(XS)
    layer.eval()
    plain = layer(XS)
    np.testing.assert_array_equal(plain.outputs, layer(XS).outputs)
    for before, after in [(plain.outputs, dropped.outputs), (plain.last, dropped.last)]:
        ratio = np.asarray(after / before)
        assert set(ratio.round(4).ravel()) == {0, 2}
        assert ratio.mean() == pytest.approx(1, abs=0.35)


def test_recurrent_dropout_keeps_one_mask_for_a_sequence():
    layer = stack("rnn", recurrent_dropout=0.5)
    gradient = nnx.grad(lambda layer: layer(XS[:1]).last.sum())(layer)
    # A unit that is dropped at every step gives its recurrent weights no gradient at all.
    silent = (np.asarray(gradient.weights[0]["mix"]["h"][...]) == 0).all(axis=1)
    assert 3 <= silent.sum() <= 13


def test_convolutions_see_all_of_the_past_and_none_of_the_future():
    layer = CausalConvolution(6, 2, NetworkConfig(hidden=16), nnx.Rngs(0))
    reach = jax.jit(jax.jacobian(lambda xs: layer(xs[None]).outputs[0].sum(-1)))(XS[0])
    np.testing.assert_array_equal(abs(reach).sum(-1) > 0, np.tri(6, dtype=bool))
