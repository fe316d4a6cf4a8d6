"""The one training loop. It owns epochs, stopping, history and checkpoints, and nothing else."""

import contextvars
import dataclasses
import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from seqjax.base import migration
from seqjax.base.errors import Diverged, Interrupted, UserError, listing
from seqjax.base.terminal import note
from seqjax.layers.variables import Frozen
from seqjax.training import checkpoints, chunks, devices, history, hosts, together
from seqjax.training.batches import Batches
from seqjax.training.checkpoints import Progress, Snapshot
from seqjax.training.chunks import Step, StepStats
from seqjax.training.pace import Pace, caught_signals
from seqjax.training.step import LossFn, make_step
from seqjax.training.weights import Weights, by_name, load_weights, weights_of

# Called once history.csv is written. Tuning raises from it, to stop a poor trial.
BETWEEN_EPOCHS = contextvars.ContextVar[Callable[[], None]]("between_epochs", default=lambda: None)
_PROFILED_STEPS = 8
_ADVICE = "Try a lower --learning_rate, or a --clip_norm if the task has one."


@dataclasses.dataclass(frozen=True)
class Job:
    step: Step
    state: Any
    constants: Any
    batches: Batches
    config: Any
    # From a state to the weights that are validated and kept.
    weights: Callable[[Any], Weights]
    # Their scores. The first decides, and the next break a tie. Without it, the last are kept.
    validate: Callable[[Weights], dict[str, float]] | None = None
    higher_is_better: Collection[str] = ()
    run_chunk: Callable = chunks.run_chunk


def train_model(
    model: nnx.Module,
    loss_fn: LossFn,
    batches: Batches,
    config: Any,
    folder: Path,
    validate: Callable[[Weights], dict[str, float]] | None,
    carry: Any = None,
) -> Snapshot:
    """The config's `metrics` say which way each score is better."""
    group = together.GROUP.get()
    batches, run_chunk = group.join(batches) if group else (batches, chunks.run_chunk)
    step, state, constants = make_step(model, loss_fn, batches, config, carry)
    frozen, order = weights_of(model, [Frozen]), list(weights_of(model))

    def weights(state: Any) -> Weights:
        found = by_name(jax.device_get(state.ema or state.params)) | frozen
        return {name: found[name] for name in order}

    scoring = weights, validate, config.higher_is_better()
    return fit(Job(step, state, constants, batches, config, *scoring, run_chunk), folder)


def start_from_run(model: nnx.Module, run: str, without: Collection[str] = ()) -> None:
    """Gives the model each of a run's weights that has its name and shape, if there is a run."""
    if not run:
        return
    fitting = fitting_weights(model, run, without)
    if fresh := [name for name in weights_of(model) if name not in fitting]:
        note(f"Not taken from --init_from, since they do not fit: {listing(fresh)}.")
    load_weights(model, fitting)


def fitting_weights(model: nnx.Module, run: str, without: Collection[str] = ()) -> Weights:
    own = weights_of(model)
    stored = migration.weights(checkpoints.best_weights(Path(run)), own)
    fitting = {
        n: w for n, w in stored.items() if n in own and w.shape == own[n].shape and n not in without
    }
    if 2 * sum(w.size for w in fitting.values()) < sum(w.size for w in own.values()):
        raise UserError(
            f"Most weights of --init_from do not fit: {listing(own.keys() - fitting, 3)}."
        )
    return fitting


def fit(job: Job, folder: Path) -> Snapshot:
    """Trains to the end, from the checkpoint in `folder` if there is one."""
    store = folder / "checkpoints"
    store.mkdir(parents=True, exist_ok=True)
    now = Snapshot(job.state, job.weights(job.state), Progress())
    now = checkpoints.restore(store, now) or now
    if job.config.profile:
        _profile(job, folder / "profile")
    start = time.monotonic() - now.progress.seconds
    with (
        caught_signals() as signals,
        history.progress_bar(job.config.epochs * len(job.batches.plan(0))) as show,
        history.tensorboard(folder, now.progress.history, job.config.tensorboard) as record,
    ):
        pace = Pace(job.state, job.step.most_steps, signals, bool(together.GROUP.get()))
        try:
            while not _finished(job, now.progress):
                progress, rows = now.progress, now.progress.history
                line = history.epoch_line(rows[-1], job.config.epochs) if rows else ""
                batches = job.batches.plan(len(rows))
                stretch = _Stretch(job, now, batches[progress.epoch_steps :])
                for stats in stretch.run(pace):
                    progress = _counted(progress, stats, time.monotonic() - start)
                    show(progress.steps, line)
                now = Snapshot(stretch.state, now.best, progress)
                if pace.signal:
                    raise Interrupted(f"Stopped at step {progress.steps:,}.", pace.signal)
                if progress.epoch_steps == len(batches):
                    now = _end_epoch(job, now)
                    history.write_history(folder, now.progress.history)
                    history.log_epoch(now.progress.history[-1], job.config.epochs)
                    record(now.progress.history[-1])
                    if not _finished(job, now.progress):
                        BETWEEN_EPOCHS.get()()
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


def _finished(job: Job, progress: Progress) -> bool:
    epochs = len(progress.history)
    return epochs >= job.config.epochs or 0 < job.config.patience <= epochs - progress.best_epoch


class _Stretch:
    """Training between two snapshots. It works in place, on its own copy of the state."""

    def __init__(self, job: Job, start: Snapshot, batches: np.ndarray) -> None:
        self.job, self.batches, self.step = job, batches, start.progress.steps
        self.state, self.halvings = devices.copied(start.state), _halvings(job, start.progress)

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
        chunk = np.stack(list(map(job.batches.load, chunk))) if job.batches.load else chunk
        self.state, table = job.run_chunk(
            job.step, self.state, job.constants, chunk, job.config.seed, self.step, self.halvings
        )
        self.step += len(chunk)
        return table, len(chunk)


def _counted(progress: Progress, stats: StepStats, seconds: float) -> Progress:
    finite = np.isfinite(stats.loss_sum + stats.gradient_norm)
    if not finite.all():
        step, epoch = progress.steps + int(finite.argmin()) + 1, len(progress.history) + 1
        raise Diverged(
            f"The loss turned NaN or infinite at step {step:,}, in epoch {epoch}. {_ADVICE}"
        )
    return replace(
        progress,
        steps=progress.steps + len(finite),
        seconds=seconds,
        epoch_steps=progress.epoch_steps + len(finite),
        loss_sum=sum(stats.loss_sum.tolist(), progress.loss_sum),
        weight_sum=sum(stats.weight.tolist(), progress.weight_sum),
        gradient_norm_sum=sum(stats.gradient_norm.tolist(), progress.gradient_norm_sum),
        learning_rate=float(stats.learning_rate[-1]),
    )


def _costs(job: Job, row: dict[str, float]) -> list[float]:
    """An epoch's validation scores, each turned so that lower is better."""
    scores = {name[6:]: score for name, score in row.items() if name.startswith("valid_")}
    return [-score if name in job.higher_is_better else score for name, score in scores.items()]


def _halvings(job: Job, progress: Progress) -> int:
    """On a plateau, the rate halves after each two epochs without a better score."""
    best, waited, halvings = math.inf, 0, 0
    for row in progress.history if job.config.schedule == "plateau" else ():
        cost = _costs(job, row)[0]
        best, waited = (cost, 0) if cost < best - 1e-4 * abs(cost) else (best, waited + 1)
        halvings, waited = (halvings + 1, 0) if waited == 2 else (halvings, waited)
    return halvings


def _end_epoch(job: Job, now: Snapshot) -> Snapshot:
    progress, weights, epoch = now.progress, job.weights(now.state), len(now.progress.history) + 1
    scores = job.validate(weights) if job.validate else {}
    scores = {f"valid_{name}": float(value) for name, value in scores.items()}
    if not all(map(math.isfinite, scores.values())):
        raise Diverged(f"The validation score turned NaN or infinite in epoch {epoch}. {_ADVICE}")
    best, best_epoch = weights, epoch
    if scores and progress.best_epoch:
        record = {name: progress.history[progress.best_epoch - 1][name] for name in scores}
        if _costs(job, scores) >= _costs(job, record):
            best, best_epoch = now.best, progress.best_epoch
    row = {
        "epoch": epoch,
        "train_loss": progress.loss_sum / progress.weight_sum if progress.weight_sum else math.nan,
        **scores,
        "learning_rate": progress.learning_rate,
        "gradient_norm": progress.gradient_norm_sum / progress.epoch_steps,
        "seconds": round(progress.seconds, 3),
    }
    rows = [*progress.history, row]
    return Snapshot(now.state, best, Progress(rows, best_epoch, progress.steps, progress.seconds))


def _profile(job: Job, folder: Path) -> None:
    """Traces a few steps on a copy of the state, once they are compiled."""
    stretch = _Stretch(
        job, Snapshot(job.state, {}, Progress()), job.batches.plan(0)[: 1 + _PROFILED_STEPS]
    )
    jax.block_until_ready(stretch.start(1))
    with jax.profiler.trace(folder, create_perfetto_trace=True):
        jax.block_until_ready(stretch.start(min(_PROFILED_STEPS, job.step.most_steps)))
