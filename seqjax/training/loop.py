"""The one training loop. It owns epochs, stopping, history and checkpoints, and nothing else."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from seqjax.direction import sign_of
from seqjax.errors import Diverged, Interrupted
from seqjax.training import checkpoints, chunks, devices, hosts, progress
from seqjax.training.checkpoints import Position, Snapshot
from seqjax.training.chunks import Method, StepStats
from seqjax.training.pace import Pace, caught_signals

_PROFILED_STEPS = 8
_ADVICE = "Try a lower --learning_rate, or a --clip_norm if the task has one."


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
    profile: bool = False
    # For data that does not stay on the devices: from a planned batch to the batch itself.
    load: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def of(cls, config: Any, *parts: Any) -> "Job":
        """From a task's resolved config, and the fields up to `validate`."""
        names = "epochs", "patience", "seed", "tensorboard", "profile"
        settings: dict[str, Any] = {name: getattr(config, name, 0) for name in names}
        return cls(*parts, **settings)


def fit(job: Job, folder: Path) -> Snapshot:
    """Trains to the end, from the checkpoint in `folder` if there is one."""
    store = folder / "checkpoints"
    store.mkdir(parents=True, exist_ok=True)
    now = Snapshot(job.state, job.method.weights(job.state), Position())
    now = checkpoints.restore(store, now) or now
    if job.profile:
        _profile(job, folder / "profile")
    start = time.monotonic() - now.position.seconds
    with (
        caught_signals() as signals,
        progress.progress_bar(job.epochs * len(job.plan(0))) as show,
        progress.tensorboard(folder, now.position.history, job.tensorboard) as record,
    ):
        pace = Pace(job.state, job.method.most_steps, signals)
        try:
            while not _finished(job, now.position):
                position, history = now.position, now.position.history
                line = progress.epoch_line(history[-1], job.epochs) if history else ""
                batches = job.plan(len(history))
                stretch = _Stretch(job, now.state, position.steps, batches[position.epoch_steps :])
                for stats in stretch.run(pace):
                    position = _counted(position, stats, time.monotonic() - start)
                    show(position.steps, line)
                now = Snapshot(stretch.state, now.best, position)
                if pace.signal:
                    raise Interrupted(f"Stopped at step {position.steps:,}.", pace.signal)
                if position.epoch_steps == len(batches):
                    now = _end_epoch(job, now)
                    progress.write_history(folder, now.position.history)
                    progress.log_epoch(now.position.history[-1], job.epochs)
                    record(now.position.history[-1])
                if pace.save_is_due:
                    checkpoints.save(store, now)
                    pace.saved()
        finally:
            # `now` only ever holds a state whose steps all had a finite loss.
            checkpoints.save(store, now)
    if late := max(hosts.gathered(max(signals, default=0))):
        raise Interrupted("Stopped after the last epoch.", late)
    checkpoints.finish(store)
    return now


def _finished(job: Job, position: Position) -> bool:
    epochs = len(position.history)
    return epochs >= job.epochs or 0 < job.patience <= epochs - position.best_epoch


class _Stretch:
    """Training between two snapshots. It works in place, on its own copy of the state."""

    def __init__(self, job: Job, state: Any, step: int, batches: np.ndarray) -> None:
        self.job, self.batches, self.step = job, batches, step
        self.state = devices.copied(state)

    def run(self, pace: Pace) -> Iterator[StepStats]:
        """Yields each chunk's result once the next has started, so the devices never wait."""
        running, clock = self.start(pace.steps), time.monotonic()
        while running:
            (table, steps), running = running, None if pace.save_is_due else self.start(pace.steps)
            stats = chunks.read_stats(table, steps)
            pace.observe(steps, time.monotonic() - clock)
            clock = time.monotonic()
            yield stats

    def start(self, steps: int) -> tuple[Any, int] | None:
        job, chunk, self.batches = self.job, self.batches[:steps], self.batches[steps:]
        if not len(chunk):
            return None
        chunk = np.stack(list(map(job.load, chunk))) if job.load else chunk
        self.state, table = chunks.run_chunk(
            job.method, self.state, job.constants, chunk, job.seed, self.step
        )
        self.step += len(chunk)
        return table, len(chunk)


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
        "train_loss": position.loss_sum / position.weight_sum if position.weight_sum else math.nan,
        **scores,
        "learning_rate": position.learning_rate,
        "gradient_norm": position.gradient_norm_sum / position.epoch_steps,
        "seconds": round(position.seconds, 3),
    }
    history = [*position.history, row]
    return Snapshot(state, best, Position(history, best_epoch, position.steps, position.seconds))


def _profile(job: Job, folder: Path) -> None:
    """Traces a few steps on a copy of the state, once they are compiled."""
    stretch = _Stretch(job, job.state, 0, job.plan(0)[: 1 + _PROFILED_STEPS])
    jax.block_until_ready(stretch.start(1))
    with jax.profiler.trace(folder, create_perfetto_trace=True):
        jax.block_until_ready(stretch.start(min(_PROFILED_STEPS, job.method.most_steps)))
