"""Several processes that train one model. Host 0 leads: it alone prints and writes.

They talk through the key-value store of JAX's coordinator, which does not wait for the devices.
"""

import contextvars
import io
import itertools
import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import loky
import numpy as np
from jax._src import distributed

from seqjax.errors import UserError
from seqjax.training.config import MachineConfig

# A host that has died is noticed by its heartbeat. One that is only slow is waited for.
_HEARTBEAT_SECONDS, _PATIENCE_MILLISECONDS = 15, 2**31 - 1
_turns = itertools.count()
_alone = contextvars.ContextVar("alone", default=False)


def join(machine: MachineConfig) -> None:
    # JAX would catch SIGTERM itself, and the training loop must see it.
    jax.config.update("jax_enable_preemption_service", False)
    named: dict[str, Any] = {}
    if machine.coordinator:
        named = {
            "coordinator_address": machine.coordinator,
            "coordinator_bind_address": machine.coordinator,
            "num_processes": machine.hosts,
            "process_id": machine.host,
            "cluster_detection_method": "deactivate",
        }
    try:
        jax.distributed.initialize(
            **named,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=2 * _HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError("Found no cluster. Give --coordinator, --hosts and --host.") from error
    jax.devices()  # The first call waits for all hosts, so none may fail before it.


def count() -> int:
    return 1 if _alone.get() else distributed.global_state.num_processes


def index() -> int:
    return 0 if _alone.get() else distributed.global_state.process_id


@contextmanager
def alone() -> Iterator[None]:
    """Inside, this host works by itself."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def exchange(message: bytes) -> list[bytes]:
    """Every host's message, by host. All must call it, in the same order."""
    if count() == 1:
        return [message]
    store: Any = distributed.global_state.client
    turn = next(_turns)
    store.key_value_set_bytes(f"seqjax/{turn}/{index()}", message)
    keys = [f"seqjax/{turn}/{host}" for host in range(count())]
    messages = [store.blocking_key_value_get_bytes(key, _PATIENCE_MILLISECONDS) for key in keys]
    # Whoever has spoken in this turn has heard the last.
    store.key_value_delete(f"seqjax/{turn - 1}/{index()}")
    return messages


def gathered(value: Any) -> list[Any]:
    """Every host's value, which must suit JSON."""
    return [json.loads(message) for message in exchange(json.dumps(value).encode())]


def together(work: Callable[[], Any]) -> Any:
    """Runs `work` here. A user's mistake on any host is raised on all, so that none waits."""
    if count() == 1:
        return work()
    try:
        result, mistake = work(), ""
    except (UserError, OSError) as error:
        result, mistake = None, str(error)
    for host, message in enumerate(gathered(mistake)):
        if message:
            raise UserError(f"On host {host}: {message}" if host else message)
    return result


def apart(function: Callable, *arguments: Any) -> Any:
    """Calls it in a process that belongs to no cluster. In one, Orbax waits for all the other
    hosts, and writes only from JAX's first, which on a TPU need not be the leader."""
    if not jax.distributed.is_initialized():
        return function(*arguments)
    pool = loky.get_reusable_executor(
        1, timeout=40, initializer=_ignore_signals, env={"JAX_PLATFORMS": "cpu"}
    )
    return pool.submit(function, *arguments).result()


def _ignore_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def leaders_arrays(arrays: list[np.ndarray]) -> list[np.ndarray]:
    packed = io.BytesIO()
    np.savez(packed, *arrays)
    return list(np.load(io.BytesIO(exchange(packed.getvalue())[0])).values())
