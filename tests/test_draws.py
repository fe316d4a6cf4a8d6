import numpy as np
from scipy import stats

from seqjax.draws import branch, key_of, uniform


def test_draws_are_uniform_and_unrelated_across_seeds_labels_and_places():
    keys = branch(key_of(np.arange(8))[:, None], np.arange(8)[None]).ravel()
    draws = np.asarray(uniform(keys, (4096,)))
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    # Among 64 x 64 x 2 correlations, none should reach five standard errors.
    shifted = np.corrcoef(draws[:, 1:], draws[:, :-1])[:64, 64:]
    assert abs(np.corrcoef(draws) - np.eye(64)).max() < 5 / 64 > abs(shifted).max()


def test_a_key_draws_the_same_in_any_company():
    keys = branch(key_of(1), np.arange(5))
    np.testing.assert_array_equal(uniform(keys, (2, 3))[3], uniform(keys[3], (2, 3)))
