"""Work in threads: through many rows a block at a time on all cores, or beside training.

NumPy and Arrow let other threads run, and a block's arrays stay in the processor's cache.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import threadpoolctl

_MOST_THREADS = 8


def in_blocks[Result](
    work: Callable[[slice], Result], sizes: np.ndarray, size: int
) -> Iterator[Result]:
    """`work` on runs of rows whose `sizes` add up to about `size`, in order; at least one."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // size)) + 1
    blocks = map(slice, [0, *cuts], [*cuts, len(sizes)], strict=True)
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MOST_THREADS)) as pool:
        yield from pool.map(work, blocks)


@contextmanager
def in_background[Result](work: Callable[..., Result], *arguments: Any) -> Iterator[Future[Result]]:
    """BLAS is held to one thread, since its idle ones would spin on the cores that train."""
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        yield pool.submit(work, *arguments)
