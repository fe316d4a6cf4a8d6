import jax
import numpy as np
from scipy import stats

from seqjax.layers.dropout import uniform


def test_draws_are_uniform_and_unrelated_across_seeds_labels_and_examples():
    keys = jax.random.split(jax.random.key(0), 4)
    draws = np.vstack([uniform(key, label, (4, 4096)) for key in keys for label in range(4)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    # Among 64 x 64 x 2 correlations, none should reach five standard errors.
    shifted = np.corrcoef(draws[:, 1:], draws[:, :-1])[:64, 64:]
    assert abs(np.corrcoef(draws) - np.eye(64)).max() < 5 / 64 > abs(shifted).max()


def test_plain_seeds_give_different_masks_at_every_row():
    first, second = (np.asarray(uniform(jax.random.key(seed), 0, (4, 8))) for seed in (0, 1))
    assert not np.isin(first, second).any()
