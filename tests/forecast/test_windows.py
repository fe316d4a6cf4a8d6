import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.base.errors import UserError
from seqjax.tasks.forecast.config import parse_split
from seqjax.tasks.forecast.data.windows import Geometry, Resident, origins_between, split_bounds


def test_windows_of_three_over_zero_to_nine():
    geometry, values = Geometry(lookback=3, horizon=1), np.arange(10.0)[:, None]
    data = Resident(values, values >= 0, np.zeros(10, int), np.zeros(1, int), *np.ones((3, 1, 1)))
    origins = origins_between(geometry, *np.array([[0], [0], [10]]), np.ones(10, bool))
    inputs = geometry.cut(data, origins).past[..., 0]
    assert inputs.tolist() == [[n, n + 1, n + 2] for n in range(7)]
    assert geometry.target_rows(origins).ravel().tolist() == [3, 4, 5, 6, 7, 8, 9]


@given(
    st.tuples(*[st.integers(1, 4)] * 3),
    st.lists(st.integers(1, 60), min_size=1, max_size=3),
    st.booleans(),
)
def test_each_part_has_the_windows_that_brute_force_finds(sizes, lengths, last_step_only):
    (lookback, horizon, rate), lengths = sizes, np.array(lengths)
    geometry, starts = Geometry(*sizes, last_step_only), np.cumsum(lengths) - lengths
    bounds = split_bounds(("0.5", "0.25", "0.25"), lengths)
    for first, end in zip(bounds[:-1], bounds[1:], strict=True):
        expected = [
            start + origin
            for start, low, high in zip(starts, first, end, strict=True)
            for origin in range((lookback - 1) * rate, 60)
            if all(low <= origin + step * rate < high for step in range(1, horizon + 1))
        ]
        assert (
            origins_between(geometry, starts, first, end, np.ones(lengths.sum(), bool)).tolist()
            == expected
        )


@pytest.mark.parametrize(
    ("split", "bounds"),
    [
        ("0.7,0.15,0.15", [[0, 140, 170, 200], [0, 42, 51, 60]]),
        ("rest,0.1,0.2", [[0, 140, 160, 200], [0, 42, 48, 60]]),
        ("rest,48,48", [[0, 104, 152, 200], [0, 0, 12, 60]]),
        ("50,20,20", [[0, 50, 70, 90], [0, 50, 60, 60]]),
    ],
)
def test_splits_of_a_long_and_a_short_series(split, bounds):
    assert split_bounds(tuple(split.split(",")), np.array([200, 60])).T.tolist() == bounds


@pytest.mark.parametrize(
    "split", ["0.5,0.5", "0.5,0.2,0.2", "rest,rest,4", "0.8,0.2,0", "a,b,c", "0.5,48,48"]
)
def test_a_split_that_makes_no_sense(split):
    with pytest.raises(UserError, match="--split"):
        parse_split(tuple(split.split(",")))
