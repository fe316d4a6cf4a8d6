import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqjax.training.packing import Packing

SHAPES = st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple), max_size=6)


@given(SHAPES, st.booleans())
def test_packing_loses_nothing_and_keeps_matrices_apart(shapes, with_table):
    rng = np.random.default_rng(0)
    params = [rng.normal(size=shape) for shape in [*shapes[:1], (5, 2), *shapes[1:]]]
    packing = Packing(tuple(p.shape for p in params), len(shapes[:1]) if with_table else None)
    packed = packing.packed(params)
    for found, expected in zip(packing.unpacked(packed), params, strict=True):
        np.testing.assert_array_equal(found, expected)
    decayed = [sum(p.size for p in some if p.ndim > 1) for some in (packed, params)]
    assert decayed[0] == decayed[1] and all(array.size for array in packed) and len(packed) <= 3
