"""Several processes that train one model. Host 0 leads: it alone prints and writes.

They talk through the key-value store of JAX's coordinator, which does not wait for the devices.
"""

import contextvars
import io
import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from seqjax.base.errors import UserError
from seqjax.training.config import MachineConfig

# A host that has died is noticed by its heartbeat. One that is only slow is waited for.
_HEARTBEAT_SECONDS, _PATIENCE_MILLISECONDS = 15, 2**31 - 1
# JAX's process numbers, from the leader's on.
_order = [0]
_turns = itertools.count()
_alone = contextvars.ContextVar("alone", default=False)


def join(machine: MachineConfig) -> None:
    # JAX would catch SIGTERM itself, and the training loop must see it.
    jax.config.update("jax_enable_preemption_service", False)
    # Under Slurm and MPI, JAX takes one GPU a task. An empty list leaves it all of them.
    is_whole_node = _is_only_task_on_node() and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    named: dict[str, Any] = {"local_device_ids": []} if is_whole_node else {}
    # A host's name may resolve to loopback or to a NAT's address, so JAX listens on all it has.
    if machine.coordinator.startswith(("127.", "localhost:", "[::1]:")):
        named["coordinator_bind_address"] = machine.coordinator
    if machine.coordinator:
        named |= {
            "coordinator_address": machine.coordinator,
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
    _order[:] = range(jax.process_count())
    # On a TPU, JAX's first process need not be the worker from which the run is fetched.
    leads = gathered("SEQJAX_LEADER" in os.environ)
    _order.sort(key=lambda process: not leads[process])


def _is_only_task_on_node() -> bool:
    if on_node := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return on_node == "1"
    return os.environ.get("SLURM_NTASKS", "") == os.environ.get("SLURM_STEP_NUM_NODES")


def count() -> int:
    return 1 if _alone.get() else len(_order)


def index() -> int:
    return 0 if count() == 1 else _order.index(jax.process_index())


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
    store: Any = ocp.multihost.get_jax_distributed_client()
    turn = next(_turns)
    store.key_value_set_bytes(f"seqjax/{turn}/{index()}", message)
    keys = [f"seqjax/{turn}/{host}" for host in range(count())]
    messages = [store.blocking_key_value_get_bytes(key, _PATIENCE_MILLISECONDS) for key in keys]
    # Every host has written in this turn, so all have read the turn before.
    store.key_value_delete(f"seqjax/{turn - 1}/{index()}")
    return messages


def gathered(value: Any) -> list[Any]:
    """Every host's value, which must suit JSON."""
    return [json.loads(message) for message in exchange(json.dumps(value).encode())]


def raise_on_all_hosts(work: Callable[[], Any]) -> Any:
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


def leaders_arrays(arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    return dict(np.load(io.BytesIO(exchange(packed.getvalue())[0])))
