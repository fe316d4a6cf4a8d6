import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqjax.cells.config import CLASSIC
from seqjax.cells.table import find_cell
from seqjax.scan.check import plain_loop
from seqjax.scan.loop import choose_implementation, scan, step

MASK = np.array([[1, 1, 1, 1], [0, 1, 0, 1]], bool)


def example(name):
    rng, cell = np.random.default_rng(1), find_cell(name)
    shapes = cell.initial_weights(3, 5, rng)
    weights = jax.tree.map(lambda w: rng.normal(0, 0.5, w.shape).astype("f"), shapes)
    return cell, weights, rng.standard_normal((2, 4, 3), np.float32)


def values_and_gradients(run, *arguments):
    def loss(*arguments):
        scanned = run(*arguments)
        return sum(jnp.sin(part).sum() for part in jax.tree.leaves(scanned)), scanned

    gradient = jax.grad(loss, tuple(range(len(arguments))), has_aux=True)
    return np.concatenate([np.ravel(a) for a in jax.tree.leaves(jax.jit(gradient)(*arguments))])


@pytest.mark.parametrize(("name", "reverse"), [(n, i % 2 == 0) for i, n in enumerate(CLASSIC)])
def test_both_implementations_match_a_plain_loop_with_masks_and_recurrent_dropout(name, reverse):
    cell, weights, xs = example(name)
    options = {"mask": MASK, "reverse": reverse, "dropout_mask": np.float32([[2, 0, 2, 2, 0]] * 2)}
    expected = values_and_gradients(functools.partial(plain_loop, cell, **options), weights, xs)
    xs[~MASK] = np.nan
    for implementation in ("narrow", "wide"):
        found = values_and_gradients(
            functools.partial(scan, cell, implementation=implementation, **options), weights, xs
        )
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("implementation", ["narrow", "wide"])
def test_a_sequence_can_be_carried_on_from_its_state(implementation):
    cell, weights, xs = example("lstm")

    def in_two_halves(weights):
        _, state = scan(cell, weights, xs[:, :2], implementation=implementation)
        return scan(cell, weights, xs[:, 2:], state, implementation=implementation)[1]

    whole = values_and_gradients(
        lambda w: scan(cell, w, xs, implementation=implementation)[1], weights
    )
    np.testing.assert_allclose(values_and_gradients(in_two_halves, weights), whole, atol=1e-5)


def test_single_steps_add_up_to_a_scan():
    cell, weights, xs = example("gru")
    state = cell.initial_state(weights, 2)
    for time in range(4):
        output, state = step(cell, weights, xs[:, time], state)
    np.testing.assert_allclose(output, scan(cell, weights, xs)[0][:, -1], atol=1e-6)


def test_forward_mode_agrees_with_reverse_mode():
    cell, weights, xs = example("gru_cho")
    forward = jax.jacfwd(lambda xs: scan(cell, weights, xs, implementation="narrow")[0].sum())(xs)
    backward = jax.grad(lambda xs: scan(cell, weights, xs, implementation="wide")[0].sum())(xs)
    np.testing.assert_allclose(forward, backward, atol=1e-5)


def test_second_derivatives_match_a_plain_loop():
    cell, weights, xs = example("rnn")

    def curvature(run):
        gradient = jax.grad(lambda w: run(cell, w, xs, mask=MASK)[0].sum())
        return jax.jit(lambda w: jax.jvp(gradient, (w,), (w,))[1])(weights)["mix"]["h"]

    narrow = functools.partial(scan, implementation="narrow")
    np.testing.assert_allclose(curvature(narrow), curvature(plain_loop), rtol=1e-3, atol=1e-4)


def test_the_narrow_scan_is_for_small_cells_and_large_batches_on_a_cpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert choose_implementation(False, 128, 9, 14, 16) == "narrow"
    assert (
        choose_implementation(False, 8, 9, 14, 16)
        == choose_implementation(False, 128, 9, 128, 128)
        == "wide"
    )
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert choose_implementation(False, 128, 9, 14, 16) == "wide"
