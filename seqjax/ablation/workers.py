"""Lasting workers, one for each core, GPU or TPU device. Each calls the ordinary task."""

import collections
import contextlib
import contextvars
import functools
import os
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any

import jax
import loky
import numpy as np

from seqjax.ablation.config import AblationConfig
from seqjax.ablation.grouping import groups_of
from seqjax.ablation.plan import source_key
from seqjax.base.errors import Diverged, Interrupted, Pruned
from seqjax.base.terminal import SILENT
from seqjax.runs import start
from seqjax.tasks.table import find_task
from seqjax.tasks.task import Task
from seqjax.training import devices, machine, pace
from seqjax.training.config import RunConfig
from seqjax.training.loop import BETWEEN_EPOCHS
from seqjax.training.together import Group

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_sources: dict[tuple, Any] = {}


Ended = Iterator[tuple[RunConfig, str]]
# Those that train in one program.
Runs = tuple[RunConfig, ...]
# For some runs, what to call between their epochs.
Watchers = Mapping[RunConfig, Callable[[], None]]


@contextlib.contextmanager
def started(
    task: Task, sources: dict[tuple, Any], study: AblationConfig, jobs: int
) -> Iterator[Callable[[Sequence[RunConfig], Watchers], Ended]]:
    """Gives `run_all`, for up to `jobs` at a time. That yields each config as its run ends, with
    why it diverged or an empty text."""
    with _started(task, sources, study.workers, jobs) as run_groups:
        yield lambda configs, watchers: run_groups(groups_of(configs, study.together), watchers)


@contextlib.contextmanager
def _started(
    task: Task, sources: dict[tuple, Any], workers: int | None, jobs: int
) -> Iterator[Callable[[Sequence[Runs], Watchers], Ended]]:
    if _is_tpu():
        yield lambda groups, watchers: in_threads(task, groups, sources, workers, watchers)
        return
    if len(places := _places(workers, jobs)) < 2:
        yield lambda groups, watchers: (
            ended for runs in groups for ended in _run_group(task, runs, sources, watchers)
        )
        return
    warnings.filterwarnings("ignore", "A worker .* while some jobs", module="loky")
    stop = loky.backend.get_context().Event()
    pools = [
        loky.ProcessPoolExecutor(
            1, initializer=_start, initargs=(os.getpid(), stop, cores, sources), env=env
        )
        for cores, env in places
    ]
    try:
        yield functools.partial(_in_processes, task, pools, stop)
    except loky.BrokenProcessPool as error:
        raise OSError("A worker was killed. If memory ran out, give fewer --workers.") from error
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _is_tpu() -> bool:
    return jax.default_backend() == "tpu"


def _in_processes(
    task: Task, pools: list[futures.Executor], stop: Any, groups: Sequence[Runs], watchers: Watchers
) -> Ended:
    # Neighbours in the list share a compilation, so a worker takes a stretch of it, and only
    # then helps with the far end of another's.
    shares = np.array_split(np.arange(len(groups)), len(pools))
    queues = [collections.deque(groups[index] for index in share.tolist()) for share in shares]
    running: dict[futures.Future, tuple[int, Runs]] = {}

    def feed(worker: int) -> None:
        if longest := max(queues, key=len):
            runs = queues[worker].popleft() if queues[worker] else longest.pop()
            job = task.name, list(map(vars, runs)), list(map(watchers.get, runs))
            running[pools[worker].submit(_run_in_worker, *job)] = worker, runs

    for worker in range(len(pools)):
        feed(worker)
    with pace.caught_signals() as signals:
        while running:
            ended = futures.wait(running, 0.2, futures.FIRST_COMPLETED).done
            if signals:
                stop.set()
                futures.wait(running)  # Each saves its run.
                raise Interrupted("Stopped.", signals[0])
            for future in ended:
                worker, runs = running.pop(future)
                failures = future.result()
                feed(worker)
                yield from zip(runs, failures, strict=True)


def in_threads(
    task: Task,
    groups: Sequence[Runs],
    sources: dict[tuple, Any],
    workers: int | None,
    watchers: Watchers,
) -> Ended:
    """A TPU belongs to one process, so there each device gets a thread."""
    free: queue.SimpleQueue = queue.SimpleQueue()
    for device in jax.local_devices()[:workers]:
        free.put(device)

    def run(runs: Runs) -> list[tuple[RunConfig, str]]:
        device = free.get()
        devices.CHOSEN.set((device,))
        try:
            if pace.PASSED_ON:
                raise Interrupted("Stopped.", pace.PASSED_ON[0])
            with jax.default_device(device):
                return _run_group(task, runs, sources, watchers)
        finally:
            free.put(device)

    with pace.caught_signals(pace.PASSED_ON), futures.ThreadPoolExecutor(free.qsize()) as pool:
        begun = [pool.submit(contextvars.copy_context().run, run, runs) for runs in groups]
        try:
            yield from (
                ended for future in futures.as_completed(begun) for ended in future.result()
            )
        finally:
            pace.PASSED_ON.append(signal.SIGINT)


def _places(workers: int | None, jobs: int) -> list[tuple[list[int], dict[str, str]]]:
    """Each worker's cores and environment."""
    platform = jax.default_backend()
    if platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        cards = (
            visible if all(visible) else [str(index) for index in range(jax.local_device_count())]
        )
        shared = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        count = min(workers or len(cards), jobs)
        return [
            ([], {"CUDA_VISIBLE_DEVICES": cards[i % len(cards)], **shared}) for i in range(count)
        ]
    if platform != "cpu" or not jobs:
        return []
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    count = min(workers or loky.cpu_count(), jobs)
    share = str(np.clip(loky.cpu_count() // count, 1, machine.MOST_CPU_DEVICES))
    each = {"JAX_NUM_CPU_DEVICES": os.environ.get("JAX_NUM_CPU_DEVICES", share), **_ONE_THREAD}
    # Pinning pays only when the cores are ours alone, rather than a quota on a larger machine.
    pinned = count <= len(cores) == loky.cpu_count()
    return [(cores[index::count] if pinned else [], each) for index in range(count)]


def _start(parent: int, stop: Any, cores: list[int], sources: dict[tuple, Any]) -> None:
    """Gives a worker all that it needs, since loky replaces one whose memory has grown."""
    _sources.update(sources)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    if cores:
        os.sched_setaffinity(0, cores)
    machine.use_all_cores()
    threading.Thread(target=_end_with, args=(parent, stop), daemon=True).start()


def _end_with(parent: int, stop: Any) -> None:
    """A worker that outlived a killed ablation would hold its run's folder locked."""
    while os.getppid() == parent:
        time.sleep(0.2)
        if stop.is_set():
            os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)


def _run_in_worker(name: str, settings: list[dict[str, Any]], watches: list) -> list[str]:
    """A user's code is loaded here anew, since it may not survive pickling."""
    task = find_task(name)
    runs = tuple(task.config_for(each)(**each) for each in settings)
    ended = _run_group(task, runs, _sources, dict(zip(runs, watches, strict=True)))
    return [failure for _, failure in ended]


def _run_group(
    task: Task, runs: Runs, sources: dict[tuple, Any], watchers: Watchers
) -> list[tuple[RunConfig, str]]:
    works = [functools.partial(_run_one, task, c, sources, watchers.get(c)) for c in runs]
    return list(zip(runs, Group(len(runs)).run(works) if runs[1:] else [works[0]()], strict=True))


def _run_one(
    task: Task, config: RunConfig, sources: dict[tuple, Any], watch: Callable | None
) -> str:
    began, before = time.monotonic(), SILENT.set(True)
    watched = BETWEEN_EPOCHS.set(watch or BETWEEN_EPOCHS.get())
    try:
        with contextlib.suppress(Pruned):
            source = sources[source_key(task, config)]
            start.execute(task, *start.prepare(task, config, source), began)
    except Diverged as error:
        return str(error)
    finally:
        SILENT.reset(before)
        BETWEEN_EPOCHS.reset(watched)
    return ""
