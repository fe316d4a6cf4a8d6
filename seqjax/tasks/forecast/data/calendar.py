"""The time of day, week and year, each as a sine and a cosine."""

from collections.abc import Iterator

import numpy as np

from seqjax.data.times.clock import DAY, HOUR, WEEK, YEAR, Clock
from seqjax.data.times.reading import Times

CYCLES = {"hour": HOUR, "day": DAY, "week": WEEK, "year": YEAR}


def cycles_to_learn(clock: Clock, training_steps: int) -> list[str]:
    """Those that last a few steps, and that training sees at least twice."""
    span = clock.duration * training_steps * (clock.period / len(clock.open) if clock.open else 1)
    cycles = [name for name, size in CYCLES.items() if 3 * clock.duration < size <= span / 2]
    return cycles[-3:]


def calendar_features(times: Times, cycles: list[str]) -> Iterator[np.ndarray]:
    for name in cycles:
        angle = (times.values % CYCLES[name] * (2 * np.pi / CYCLES[name])).astype(np.float32)
        yield np.sin(angle)
        yield np.cos(angle)
