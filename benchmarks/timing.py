"""What the benchmarks share: fair environments, and contenders that wait for their turn."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

STEPS_A_TURN = 10


class Case(NamedTuple):
    cell: str
    batch: int
    steps: int
    features: int
    hidden: int
    recurrent_dropout: float


def environment(peer: bool) -> dict[str, str]:
    """No contender is held to an old BLAS kernel, and a peer's allocator keeps its memory."""
    shared = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    shared |= {"TF_CPP_MIN_LOG_LEVEL": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    keep_memory = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], "4000000000")
    return shared | keep_memory if peer else shared


def serve(build: Callable[[Case, np.ndarray, np.ndarray], Callable[[int], None] | None]) -> None:
    """Answers each case on standard input with milliseconds a step, or null if it cannot."""

    @functools.lru_cache(maxsize=1)
    def warmed_up(case: Case) -> Callable[[int], None] | None:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((case.batch, case.steps, case.features), np.float32)
        if run := build(case, x, rng.standard_normal((case.batch, 1), np.float32)):
            run(3)
        return run

    for line in sys.stdin:
        milliseconds = None
        if run := warmed_up(Case(*json.loads(line))):
            run(1)
            start = time.perf_counter()
            run(STEPS_A_TURN)
            milliseconds = 1000 * (time.perf_counter() - start) / STEPS_A_TURN
        print(json.dumps(milliseconds), flush=True)
