"""The one training loop. It owns epochs, stopping, history and checkpoints, and nothing else."""

import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from seqjax.direction import sign_of
from seqjax.errors import Diverged, Interrupted
from seqjax.training import checkpoints, chunks, progress
from seqjax.training.checkpoints import Position, Snapshot
from seqjax.training.chunks import Method, StepStats

SECONDS_BETWEEN_SAVES = 15.0
SECONDS_A_CHUNK = 0.25
_ADVICE = "Try a lower --learning_rate, or clipping with --clip_norm=1."


@dataclasses.dataclass(frozen=True)
class Job:
    method: Method
    state: Any
    constants: Any
    # The batches of an epoch, counted from 0. Pure, so that a resume sees the same ones.
    plan: Callable[[int], Int[np.ndarray, "step batch"]]
    # Scores of some weights. The first decides, and the next break a tie. None keeps the last.
    validate: Callable[[Any], dict[str, float]] | None
    epochs: int
    patience: int
    seed: int
    tensorboard: bool = False

    @classmethod
    def of(cls, config: Any, *parts: Any) -> "Job":
        """From a task's resolved config, and the fields up to `validate`."""
        amount = config.epochs, getattr(config, "patience", 0) or 0
        return cls(*parts, *amount, config.seed, config.tensorboard)  # type: ignore[call-arg]


def fit(job: Job, folder: Path) -> Snapshot:
    """Trains to the end, from the checkpoint in `folder` if there is one."""
    store = folder / "checkpoints"
    store.mkdir(parents=True, exist_ok=True)
    now = Snapshot(job.state, job.method.weights(job.state), Position())
    now = checkpoints.restore(store, now) or now
    start, saved_at = time.monotonic() - now.position.seconds, time.monotonic()
    pace = _Pace(job.state)
    with (
        _caught_signals() as signals,
        progress.progress_bar(job.epochs * len(job.plan(0))) as show,
        progress.tensorboard(folder, now.position.history, job.tensorboard) as record,
    ):
        try:
            while not _finished(job, now.position):
                history = now.position.history
                line = progress.epoch_line(history[-1], job.epochs) if history else ""
                for state, stats in _rest_of_epoch(job, now, pace):
                    position = _counted(now.position, stats, time.monotonic() - start)
                    now = Snapshot(state, now.best, position)
                    show(position.steps, line)
                    if signals:
                        raise Interrupted(f"Stopped at step {position.steps:,}.", signals[0])
                    if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                        checkpoints.save(store, now)
                        saved_at = time.monotonic()
                now = _end_epoch(job, now)
                progress.write_history(folder, now.position.history)
                progress.log_epoch(now.position.history[-1], job.epochs)
                record(now.position.history[-1])
        finally:
            # `now` only ever holds a state whose steps all had a finite loss.
            checkpoints.save(store, now)
    return now


def _finished(job: Job, position: Position) -> bool:
    epochs = len(position.history)
    return epochs >= job.epochs or 0 < job.patience <= epochs - position.best_epoch


class _Pace:
    """Sizes chunks so that a signal is seen soon. Their length changes no result."""

    def __init__(self, state: Any) -> None:
        # Each chunk copies the state, so a large one needs longer chunks.
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
        self.steps, self.seconds = 1, min(max(SECONDS_A_CHUNK, size / 1e8), 2)

    def observe(self, steps: int, seconds: float) -> None:
        fitting = int(steps * self.seconds / max(seconds, 1e-6))
        self.steps = max(1, min(fitting, 4 * self.steps, chunks.MOST_STEPS))


def _rest_of_epoch(job: Job, now: Snapshot, pace: _Pace) -> Iterator[tuple[Any, StepStats]]:
    """Yields each chunk's result once the next has started, so the devices never wait."""
    batches = job.plan(len(now.position.history))[now.position.epoch_steps :]
    state, step, running, clock = now.state, now.position.steps, None, time.monotonic()
    while len(batches) or running:
        ended, running = running, None
        if len(batches):
            chunk, batches = batches[: pace.steps], batches[pace.steps :]
            state, table = chunks.run_chunk(job.method, state, job.constants, chunk, job.seed, step)
            running, step = (state, table, len(chunk)), step + len(chunk)
        if ended:
            stats = chunks.read_stats(*ended[1:])
            pace.observe(ended[2], time.monotonic() - clock)
            clock = time.monotonic()
            yield ended[0], stats


def _counted(position: Position, stats: StepStats, seconds: float) -> Position:
    finite = np.isfinite(stats.loss_sum + stats.gradient_norm)
    if not finite.all():
        step, epoch = position.steps + int(finite.argmin()) + 1, len(position.history) + 1
        raise Diverged(
            f"The loss turned NaN or infinite at step {step:,}, in epoch {epoch}. {_ADVICE}"
        )
    return replace(
        position,
        steps=position.steps + len(finite),
        seconds=seconds,
        epoch_steps=position.epoch_steps + len(finite),
        loss_sum=sum(stats.loss_sum.tolist(), position.loss_sum),
        weight_sum=sum(stats.weight.tolist(), position.weight_sum),
        gradient_norm_sum=sum(stats.gradient_norm.tolist(), position.gradient_norm_sum),
        learning_rate=float(stats.learning_rate[-1]),
    )


def _end_epoch(job: Job, now: Snapshot) -> Snapshot:
    position, state, weights = now.position, now.state, job.method.weights(now.state)
    epoch = len(position.history) + 1
    scores = job.validate(weights) if job.validate else {}
    scores = {f"valid_{name}": value for name, value in scores.items()}
    best, best_epoch = weights, epoch
    if scores:
        costs = [sign_of(name) * score for name, score in scores.items()]
        if not all(map(math.isfinite, costs)):
            raise Diverged(
                f"The validation score turned NaN or infinite in epoch {epoch}. {_ADVICE}"
            )
        name, score = next(iter(scores.items()))
        state = job.method.after_epoch(state, score if sign_of(name) > 0 else 1 / (2 + score))
        record = position.history[position.best_epoch - 1] if position.best_epoch else None
        if record and costs >= [sign_of(name) * record[name] for name in scores]:
            best, best_epoch = now.best, position.best_epoch
    row = {
        "epoch": epoch,
        "train_loss": position.loss_sum / position.weight_sum,
        **scores,
        "learning_rate": position.learning_rate,
        "gradient_norm": position.gradient_norm_sum / position.epoch_steps,
        "seconds": round(position.seconds, 3),
    }
    history = [*position.history, row]
    return Snapshot(state, best, Position(history, best_epoch, position.steps, position.seconds))


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between chunks and save."""
    caught: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        raise Interrupted("Stopped after the last epoch.", caught[0])
