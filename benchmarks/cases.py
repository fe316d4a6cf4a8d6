"""A training step to time, and a contender that waits for its turn at one."""

import functools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

_SECONDS_A_TURN = 0.1
# Without such instructions bfloat16 is slower than float32, in every library.
HAS_BFLOAT16 = sys.platform == "linux" and "bf16" in Path("/proc/cpuinfo").read_text()


class Case(NamedTuple):
    cell: str
    batch: int
    steps: int
    features: int
    hidden: int
    recurrent_dropout: float = 0
    masked: bool = False
    layers: int = 1
    bidirectional: bool = False
    # The loss reads the mean of all outputs, not the last.
    pooled: bool = False

    def lengths(self) -> np.ndarray:
        """With masks, from half of the steps to all of them."""
        shortest = self.steps // 2 if self.masked else self.steps
        return np.random.default_rng(0).integers(shortest, self.steps + 1, self.batch)

    def mask(self) -> np.ndarray:
        return np.arange(self.steps) < self.lengths()[:, None]


# Takes so many steps, or else returns how many it took.
Steps = Callable[[int], int | None]


def seconds_a_step(run: Steps, steps: int) -> float:
    start = time.perf_counter()
    steps = run(steps) or steps
    return (time.perf_counter() - start) / steps


def serve(build: Callable[[Case, np.ndarray, np.ndarray], Steps | None]) -> None:
    """Answers each case on standard input with milliseconds a step, or null if it cannot."""

    @functools.lru_cache(maxsize=1)
    def warmed_up(case: Case) -> Steps | None:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((case.batch, case.steps, case.features), np.float32)
        if run := build(case, x, rng.standard_normal((case.batch, 1), np.float32)):
            run(2)
        return run

    for line in sys.stdin:
        milliseconds = None
        if run := warmed_up(Case(*json.loads(line))):
            steps = int(np.clip(_SECONDS_A_TURN / seconds_a_step(run, 1), 2, 50))
            milliseconds = 1000 * seconds_a_step(run, steps)
        print(json.dumps(milliseconds), flush=True)
