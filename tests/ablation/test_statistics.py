import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seqjax.ablation.statistics import difference, estimate

samples = st.lists(st.integers(0, 1000), min_size=2, max_size=6, unique=True)


def test_the_interval_of_three_seeds_by_hand():
    assert estimate([1, 2, 3]) == pytest.approx((2, 4.3027 / 3**0.5), abs=1e-4)


def test_one_seed_has_no_interval_and_so_no_clear_difference():
    gap = difference([5], [1])
    assert gap.mean == 4 and math.isnan(gap.margin) and not gap.excludes_zero


@given(samples, samples)
def test_differences_match_welchs_test(one, other):
    mean, margin = difference(one, other)
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(expected, abs=1e-6)
