"""What the benchmarks share: fair environments, and contenders that wait for their turn."""

import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

STEPS_A_TURN = 10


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

    def lengths(self) -> np.ndarray:
        """With masks, from half of the steps to all of them."""
        shortest = self.steps // 2 if self.masked else self.steps
        return np.random.default_rng(0).integers(shortest, self.steps + 1, self.batch)

    def mask(self) -> np.ndarray:
        return np.arange(self.steps) < self.lengths()[:, None]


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


def timed(command: list, peer: bool = True, **variables: str) -> dict[str, float]:
    """A command's seconds, and the JSON that it prints, which may give its own."""
    start, env = time.perf_counter(), environment(peer) | variables
    output = subprocess.run(command, env=env, capture_output=True, text=True)
    if output.returncode:
        sys.exit(output.stderr)
    found = {"seconds": time.perf_counter() - start}
    return found | (json.loads(output.stdout) if output.stdout.startswith("{") else {})


def race_commands(contenders: dict[str, Callable[[Path], dict[str, float]]], turns: int) -> None:
    """Prints a table of medians. The first contender is seqjax. Each gets a scratch folder."""
    results: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for _, (name, run) in itertools.product(range(turns), contenders.items()):
        with tempfile.TemporaryDirectory() as folder:
            results[name].append(run(Path(folder)))
    medians = {n: {k: np.median([t[k] for t in r]) for k in r[0]} for n, r in results.items()}
    own = next(iter(medians.values()))
    print(f"| | {' | '.join(own)} | ratio |\n|---|{'--:|' * (len(own) + 1)}")
    for name, row in medians.items():
        cells = [f"{row[column]:.4g}" if column in row else "" for column in own]
        print(
            f"| {name} | {' | '.join(cells)} | {row['seconds'] / own['seconds']:.2f} |", flush=True
        )


def median_seconds(work: Callable[[], object], turns: int = 3) -> float:
    """After one call to warm up."""
    work()
    return float(np.median(timeit.repeat(work, number=1, repeat=turns)))
