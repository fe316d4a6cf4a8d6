"""What training decides by the clock or on a signal. All hosts decide alike, and no decision
changes a result."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from seqjax.training import hosts

SECONDS_BETWEEN_SAVES = 15.0
SECONDS_A_CHUNK = 0.25
# Signals that the main thread has passed on to runs in other threads.
PASSED_ON: list[int] = []


class Pace:
    def __init__(
        self, state: Any, most_steps: int, signals: list[int], lockstep: bool = False
    ) -> None:
        """`lockstep` keeps every chunk at its longest, for runs that wait for each other."""
        # A large state takes longer to save, and each chunk needs scratch memory of its size.
        self._slowness = max(sum(leaf.nbytes for leaf in jax.tree.leaves(state)) / 2.5e7, 1)
        self._most, self._signals = most_steps, signals
        self.steps = self._fewest = most_steps if lockstep else 1
        self.signal = 0
        self.saved()

    def saved(self) -> None:
        self.save_is_due = False
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES * min(self._slowness, 20)

    def observe(self, steps: int, seconds: float) -> None:
        """After a chunk: sizes the next, so that a signal is seen soon."""
        fitting = int(steps * SECONDS_A_CHUNK * min(self._slowness, 4) / max(seconds, 1e-6))
        own = fitting, max(self._signals, default=0), time.monotonic() > self._next_save
        sizes, signals, late = zip(*hosts.gathered(own), strict=True)
        self.steps, self.signal = (
            max(self._fewest, min(*sizes, 4 * self.steps, self._most)),
            max(signals),
        )
        self.save_is_due = any(late) or bool(self.signal)


@contextmanager
def caught_signals(into: list[int] | None = None) -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between chunks and save."""
    if threading.current_thread() is not threading.main_thread():
        yield PASSED_ON
        return
    caught = [] if into is None else into
    numbers = signal.SIGINT, signal.SIGTERM
    before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        PASSED_ON.clear()
