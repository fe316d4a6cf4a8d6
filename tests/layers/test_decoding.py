import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqjax.layers.decoding import Sampling, beam_search, unroll
from seqjax.layers.tokens import cross_entropy
from seqjax.scan.products import matmul

END, SIZE, MOST = 2, 5, 4
# A tiny model: for each of six inputs, logits by the last two tokens.
LOGITS = jnp.array(np.random.default_rng(0).normal(0, 1.5, (6, SIZE, SIZE, SIZE)), "f")
LOGITS = LOGITS.at[..., :END].set(-99)
START = np.arange(6), np.zeros(6, int)


def step(state, tokens):
    which, before = state
    return (which, tokens), LOGITS[which, before, tokens]


def searched(beams, penalty, limits=(MOST,) * 6):
    found = beam_search(
        step, jax.tree.map(jnp.array, START), jnp.array(limits), MOST, END, beams, penalty
    )
    return [tuple(row[row > 0]) for row in np.array(found)]


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_what_brute_force_does(penalty):
    chances, limits = np.array(jax.nn.log_softmax(LOGITS)), [4, 4, 4, 3, 2, 1]

    def score(which, tokens):
        path = (0, END, *tokens)
        return (
            sum(chances[which, *path[i : i + 3]] for i in range(len(tokens)))
            / len(tokens) ** penalty
        )

    best = []
    for which, limit in enumerate(limits):
        every = [(*t, END) for n in range(limit) for t in itertools.product([3, 4], repeat=n)]
        best.append(max(every, key=lambda tokens: score(which, tokens)))  # noqa: B023
    assert searched(30, penalty, limits) == best


def test_a_beam_of_one_is_greedy():
    greedy = unroll(step, START, jnp.full(6, END), lambda logits, _: logits.argmax(1), np.arange(3))
    expected = [(*itertools.takewhile(END.__ne__, row), END) for row in greedy.tolist()]
    assert searched(1, 1.0) == expected != searched(30, 1.0)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.2, 0.5, 0.3]),
        (Sampling(0.5), np.array([4, 25, 9]) / 38),
        (Sampling(0.0), [0, 1, 0]),
        (Sampling(top_k=2), [0, 0.625, 0.375]),
        (Sampling(top_p=0.6), [0, 0.625, 0.375]),
        (Sampling(top_k=2, top_p=0.6), [0, 1, 0]),
    ],
)
def test_sampling_draws_from_the_right_distribution(sampling, expected):
    drawn = sampling.pick(jnp.log(jnp.array([[0.2, 0.5, 0.3]] * 1000)), jnp.arange(1000) / 1000)
    assert np.bincount(drawn, minlength=3) / 1000 == pytest.approx(expected, abs=2e-3)


def test_label_smoothing_is_optaxs():
    import optax

    logits, wanted = LOGITS[0, 0], jnp.array([0, 1, 2, 4, 4])
    expected = optax.softmax_cross_entropy(logits, optax.smooth_labels(jnp.eye(SIZE)[wanted], 0.1))
    np.testing.assert_allclose(cross_entropy(logits, wanted, 0.1), expected, rtol=1e-5)


def test_a_bfloat16_product_has_float32_gradients_near_the_true_ones():
    def slopes():
        return jax.grad(lambda x, w: jnp.square(matmul(x, w)).sum(), (0, 1))(
            LOGITS[0], LOGITS[1, 0]
        )

    with jax.default_matmul_precision("bfloat16"):
        reduced = slopes()
    for found, true in zip(reduced, slopes(), strict=True):
        assert found.dtype == "float32" and 0 < abs(found - true).max() < 0.02 * abs(true).max()
