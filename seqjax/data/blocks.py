"""Works through many rows a block at a time, on all cores.

NumPy and Arrow let other threads run, and a block's arrays stay in the processor's cache.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")
_MOST_THREADS = 8


def in_blocks(work: Callable[[slice], Result], sizes: np.ndarray, size: int) -> Iterator[Result]:
    """`work` on runs of rows whose `sizes` add up to about `size`, in order; at least one."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // size)) + 1
    blocks = map(slice, [0, *cuts], [*cuts, len(sizes)])
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        yield from pool.map(work, blocks)
