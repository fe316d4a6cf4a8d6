import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest

import seqjax
from seqjax.cells.config import CLASSIC
from seqjax.cells.table import find_cell
from seqjax.scan.loop import scan

HIDDEN, FEATURES = 4, 3


def test_one_unit_rnn_by_hand():
    weights = {"mix": {"x": np.float32([[0.3116]]), "h": np.float32([[0.7]]), "bias": np.zeros(1)}}
    outputs, _ = scan(find_cell("rnn"), weights, jnp.ones((1, 1, 1)))
    assert outputs.item() == pytest.approx(0.3019, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "count"),
    [("rnn", 496), ("lstm", 1984), ("gru", 1504), ("gru_cho", 1488), ("gru_simple", 992)],
)
def test_parameters_of_16_units_on_14_inputs(name, count):
    weights = find_cell(name).initial_weights(14, 16, np.random.default_rng(0))
    assert sum(w.size for w in jax.tree.leaves(weights)) == count


@pytest.mark.parametrize("name", CLASSIC)
def test_recurrent_matrices_start_orthogonal(name):
    weights = find_cell(name).initial_weights(3, 8, np.random.default_rng(0))
    matrix = np.hstack([parts["h"] for parts in weights.values() if "h" in parts])
    for block in np.split(matrix, matrix.shape[1] // 8, axis=1):
        np.testing.assert_allclose(block.T @ block, np.eye(8), atol=1e-5)


def test_only_the_forget_bias_starts_at_one():
    weights = find_cell("lstm").initial_weights(3, 2, np.random.default_rng(0))
    assert weights["gates"]["bias"].tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def as_keras(name, weights):
    """The same network in Keras, whose GRUs order their blocks update, reset, candidate."""
    options = {"return_sequences": True} | ({} if "rnn" in name else {"use_cudnn": False})
    if name in ("rnn", "rnn_relu", "lstm"):
        (w,) = weights.values()
        kind = keras.layers.LSTM if name == "lstm" else keras.layers.SimpleRNN
        activation = "relu" if name == "rnn_relu" else "tanh"
        return kind(HIDDEN, activation=activation, **options), [w["x"], w["h"], w["bias"]]
    first = {k: v[..., :HIDDEN] for k, v in weights["gates"].items()}
    second = {k: v[..., HIDDEN:] for k, v in weights["gates"].items()}
    if name == "gru_simple":
        open_reset = {k: 0 * v + 50 * (k == "bias") for k, v in first.items()}
        blocks = first, open_reset, second
    elif name == "gru_cho":
        blocks = second, first, weights["candidate"]
    else:
        blocks = second, first, weights["from_state"] | weights["from_input"]
    x, h, bias = (jnp.concatenate([b[k] for b in blocks], -1) for k in ("x", "h", "bias"))
    if name == "gru":
        bias = jnp.stack([bias, jnp.pad(weights["from_state"]["bias"], (2 * HIDDEN, 0))])
    return keras.layers.GRU(HIDDEN, reset_after=name == "gru", **options), [x, h, bias]


@pytest.mark.parametrize("name", CLASSIC)
def test_outputs_and_gradients_match_keras(name):
    rng, cell = np.random.default_rng(0), find_cell(name)
    shapes = cell.initial_weights(FEATURES, HIDDEN, rng)
    weights = jax.tree.map(lambda w: rng.normal(0, 0.5, w.shape).astype("f"), shapes)
    xs = rng.standard_normal((2, 6, FEATURES), np.float32)
    layer = as_keras(name, weights)[0]

    def results(run):
        def loss(weights, xs):
            outputs = run(weights, xs)
            return jnp.sin(outputs).sum(), outputs

        return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(weights, xs))

    with jax.numpy_rank_promotion("allow"):
        layer.build(xs.shape)
        seeds = [variable.value for variable in layer.non_trainable_variables]
        expected = results(lambda w, xs: layer.stateless_call(as_keras(name, w)[1], seeds, xs)[0])
    for implementation in ("narrow", "wide"):
        found = results(
            lambda w, xs, implementation=implementation: scan(
                cell, w, xs, implementation=implementation
            )[0]
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(("name", "block"), [("gru", 1), ("gru_cho", 1), ("gru_simple", 0)])
@pytest.mark.parametrize("implementation", ["narrow", "wide"])
def test_a_closed_update_gate_keeps_the_state_under_recurrent_dropout(name, block, implementation):
    rng, cell = np.random.default_rng(0), find_cell(name)
    weights = cell.initial_weights(FEATURES, HIDDEN, rng)
    weights["gates"]["bias"][block * HIDDEN : (block + 1) * HIDDEN] = 100
    start = rng.uniform(-1, 1, (2, HIDDEN)).astype("f")
    dropout_mask = np.float32([[0, 2, 2, 0], [2, 0, 2, 2]])
    xs = rng.standard_normal((2, 30, FEATURES), np.float32)
    _, (end,) = scan(
        cell, weights, xs, (start,), dropout_mask=dropout_mask, implementation=implementation
    )
    np.testing.assert_allclose(end, start, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return (maps.mix(x, state[0])[1:],)", "must keep the state's shapes"),
        ("return maps.mix(x, state[0])", "must return a tuple"),
        ("return (maps.mix(x),)", "takes 2 arguments"),
        ("return (maps.mix(x, state[0]) ** 0.5,)", "NaN"),
    ],
)
def test_a_faulty_cell_is_told_why(tmp_path, body, message):
    head = "import seqjax\n@seqjax.cell(mix=seqjax.Affine('xh'))\ndef mine(maps, state, x):\n    "
    (tmp_path / "mine.py").write_text(head + body)
    with pytest.raises(seqjax.UserError, match=message):
        seqjax.check_cell(find_cell("mine.py:mine"))
