"""Linear cells in parallel, and cells that use all that the interface allows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import seqjax
from seqjax.scan import scan
from seqjax.scan.check import plain_loop


def results(run, weights, xs):
    def loss(trained, xs):
        scanned = run(weights | trained, xs)
        return sum(jnp.sin(jnp.real(part)).sum() for part in jax.tree.leaves(scanned)), scanned

    trained = {part: weights[part] for part in ("matrices", "params")}
    return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(trained, xs))


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3 * abs(theirs).max() + 1e-5)


@pytest.mark.parametrize(
    ("name", "batch", "backend"),
    [("lru", 16, "cpu"), ("mlstm", 2, "gpu"), ("mamba2", 2, "cpu"), ("deltanet", 16, "cpu")],
)
def test_in_parallel_equals_step_by_step_over_chunks_masks_and_a_carried_state(
    name, batch, backend, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    rng, cell = np.random.default_rng(0), seqjax.find_cell(name).with_options()
    weights = cell.initial_weights(3, 8, rng)
    xs, mask = rng.standard_normal((batch, 71, 3), np.float32), rng.random((batch, 71)) < 0.8
    state = jax.tree.map(lambda array: array + 0.1, cell.initial_state(weights, batch))
    xs[~mask] = np.nan

    def by(implementation):
        how = {"mask": mask, "reverse": batch == 16, "implementation": implementation}
        return results(functools.partial(scan, cell, state=state, **how), weights, xs)

    assert_close(by("parallel"), by("narrow"))


@pytest.mark.parametrize("implementation", ["parallel", "wide"])
def test_a_matrix_state_is_not_stored_for_every_step(implementation):
    cell = seqjax.find_cell("deltanet").with_options(heads=1)
    weights = cell.initial_weights(4, 128, np.random.default_rng(0))

    def residuals(xs):
        return jax.vjp(lambda xs: scan(cell, weights, xs, implementation=implementation)[0], xs)[1]

    kept = jax.tree.leaves(jax.eval_shape(residuals, np.zeros((16, 1024, 4), np.float32)))
    assert sum(array.size for array in kept) < 16 * 1024 * 128 * 128 / 8


def odd_init(key, features, hidden, rank=2):
    draw = functools.partial(jax.random.normal, key)
    matrices = {"down": draw((features + hidden, rank)), "up": draw((rank, hidden)) / 2}
    state = {"h": jnp.ones(hidden), "z": jnp.zeros(rank, complex), "count": 0}
    return matrices, {"rates": [0.5, draw((hidden,))]}, state


def odd_step(p, state, x, key):
    """A matrix used twice, on rows and on complex numbers; a counter; and a tree of parameters."""
    half = state["h"] + p.rates[0] * jnp.tanh(p.up(p.down(x, state["h"])))
    low = p.down(x / jnp.linalg.norm(x), half)
    z = 0.5j * state["z"] + low
    h = jnp.tanh(p.up(z).imag + p.up(jnp.stack([low, low**2])).mean(0) * p.rates[1])
    h = jnp.where(state["count"] % 2, state["h"], h)
    return {"h": h, "z": z, "count": state["count"] + 1}, h[1:]


@pytest.mark.parametrize("implementation", ["narrow", "wide"])
def test_any_parameters_and_any_state(implementation):
    rng, cell = np.random.default_rng(0), seqjax.Cell(odd_init, odd_step).with_options(rank=3)
    weights, xs = cell.initial_weights(2, 4, rng), rng.standard_normal((2, 3, 2), np.float32)
    how = {
        "mask": np.array([[1, 1, 1], [0, 1, 1]], bool),
        "dropout_mask": np.float32([[2, 0, 2, 2]] * 2),
    }
    assert_close(
        results(functools.partial(scan, cell, implementation=implementation, **how), weights, xs),
        results(functools.partial(plain_loop, cell, **how), weights, xs),
    )


def noisy_init(key, features, hidden):
    return {"w": jnp.ones((features, hidden))}, {}, jnp.zeros(hidden)


def noisy_step(p, h, x, key):
    h = seqjax.diagonal(h, 0.0, p.w(x) * (1 if key is None else jax.random.uniform(key)))
    return h, h


@pytest.mark.parametrize("linear", [False, True])
def test_each_step_of_each_example_has_a_key_in_training_and_none_in_evaluation(linear):
    layer = seqjax.Recurrent(seqjax.Cell(noisy_init, noisy_step, linear), 1, 1, rngs=nnx.Rngs(0))
    outputs, gradient = nnx.jit(
        lambda layer, xs: (layer(xs).outputs, nnx.grad(lambda m: m(xs).outputs.sum())(layer))
    )(layer, np.ones((3, 4, 1)))
    assert len(np.unique(outputs)) == 12 and 0 < jax.tree.leaves(gradient)[0].item() < 12
    layer.eval()
    assert (layer(np.ones((3, 4, 1))).outputs == 1).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda p, h, x, key: (h + p.w(x),) * 2, "state may only go to its recurrence"),
        (lambda p, h, x, key: (-seqjax.diagonal(h, 0.5, p.w(x)),) * 2, "differ from a plain loop"),
        (lambda p, h, x, key: (p.w(h),) * 2, r"w is \(12, 16\), but gets 16"),
        (lambda p, h, x, key: (p.v(x),) * 2, "no matrix v, only w"),
        (lambda p, h, x, key: h, "the next state and one vector"),
    ],
)
def test_a_faulty_cell_is_told_why(step, message):
    with pytest.raises(seqjax.UserError, match=message):
        seqjax.check_cell(seqjax.Cell(noisy_init, step, linear=True))
