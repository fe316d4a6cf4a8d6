"""Runs that train in one program, under `vmap`.

Each run has a thread, and is an ordinary run in all but this: when it comes to a chunk of steps, it
waits for the others, and the last to arrive starts the chunks of all.
"""

import collections
import contextvars
import dataclasses
import functools
import hashlib
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqjax.base.errors import Interrupted
from seqjax.training import chunks, devices, pace
from seqjax.training.batches import Batches

GROUP = contextvars.ContextVar["Group | None"]("group", default=None)


class _Chunk(NamedTuple):
    state: Any
    # Without the data, which all share.
    constants: Any
    batches: Any
    place: Any


class Group:
    def __init__(self, size: int) -> None:
        self.size, self._running, self._lock = size, size, threading.Lock()
        self._waiting: list[tuple[tuple, _Chunk, futures.Future]] = []
        self._data: dict[str, Any] = {}

    def run[Result](self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        def member(work: Callable[[], Result]) -> Result:
            GROUP.set(self)
            try:
                with jax.default_device(devices.mesh().local_devices[0]):
                    return work()
            finally:
                with self._lock:
                    self._running -= 1
                    self._start_if_all_wait()

        with pace.caught_signals(pace.PASSED_ON), futures.ThreadPoolExecutor(self.size) as pool:
            begun = [pool.submit(contextvars.copy_context().run, member, work) for work in works]
            results = [future.result() for future in begun]
            if pace.PASSED_ON:  # It came when no run was in its training loop.
                raise Interrupted("Stopped.", pace.PASSED_ON[0])
        return results

    def join(self, batches: Batches) -> tuple[Batches, Callable]:
        """The batches with one copy of their data for all, and a stand-in for `run_chunk`."""
        leaves, tree = jax.tree.flatten(batches.data)
        hashes = [(a.shape, hashlib.sha1(np.ascontiguousarray(a)).digest()) for a in leaves]
        name = repr((tree, hashes))
        with self._lock:
            if name not in self._data:
                self._data[name] = devices.replicate(batches.data)
        shared = dataclasses.replace(batches, data=self._data[name])
        return shared, functools.partial(self._run_chunk, name)

    def _run_chunk(
        self,
        data: str,
        step: chunks.Step,
        state: Any,
        constants: Any,
        batches: np.ndarray,
        seed: int,
        first_step: int,
        halvings: int,
    ) -> Any:
        plan = chunks.planned(step, batches, seed, first_step, halvings)
        chunk = _Chunk(state, constants._replace(data=None), *plan)
        leaves, tree = jax.tree.flatten(chunk)
        kind = step, data, tree, tuple(leaf.shape for leaf in leaves)
        with self._lock:
            self._waiting.append((kind, chunk, result := futures.Future[Any]()))
            self._start_if_all_wait()
        return result.result()

    def _start_if_all_wait(self) -> None:
        if len(self._waiting) < self._running:
            return
        by_kind = collections.defaultdict(list)
        for kind, *request in self._waiting:
            by_kind[kind].append(request)
        self._waiting = []
        for (step, data, *_), requests in by_kind.items():
            own, results = zip(*requests, strict=True)
            # Those that have ended leave a gap of no steps, so that nothing is compiled again.
            idle = own[0]._replace(place=np.zeros_like(own[0].place))
            every = [*own, *[idle] * (self.size - len(own))]
            try:
                found = devices.on_every_device(_mapped(step))(
                    devices.replicate(every), self._data[data]
                )
                for result, value in zip(results, found, strict=False):
                    result.set_result(value)
            except Exception as error:  # Or the others would wait for ever.
                for result in results:
                    result.set_exception(error)


@functools.lru_cache(maxsize=8)
def _mapped(step: chunks.Step) -> Callable:
    def run_all(every: list[_Chunk], data: Any) -> list:
        def run(own: _Chunk) -> Any:
            constants = own.constants._replace(data=data)
            return chunks.chunk_of(step)(own.state, constants, own.batches, own.place)

        stacked = jax.vmap(run)(jax.tree.map(lambda *each: jnp.stack(each), *every))
        return [jax.tree.map(operator.itemgetter(run), stacked) for run in range(len(every))]

    return run_all
