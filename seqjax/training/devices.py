"""One mesh over all devices, and the ways to run a function on it."""

import contextlib
import contextvars
import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from seqjax.scan.products import on_cpu
from seqjax.training import hosts

AXIS = "batch"
# The devices of this thread, if not all.
CHOSEN = contextvars.ContextVar[tuple]("chosen", default=())
_ALIGNMENT = 64
# A step's operations are too small to share among threads, so they are scheduled one by one.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,  # As fast as 3, in a third of the time to compile.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def mesh() -> Mesh:
    """Over the devices of all hosts, unless this host, or this thread, works by itself."""
    every = jax.devices() if hosts.count() > 1 else jax.local_devices()
    return _mesh_of(tuple(CHOSEN.get() or every))


@functools.cache
def _mesh_of(devices: tuple) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), (AxisType.Auto,))


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """For a host that works alone. It leaves its other devices idle."""
    before = CHOSEN.set(tuple(mesh().devices[:count]))
    try:
        yield
    finally:
        CHOSEN.reset(before)


def describe() -> dict[str, Any]:
    device = mesh().devices[0]
    kind = {"platform": device.platform, "kind": device.device_kind}
    return kind | {"count": mesh().size, "hosts": hosts.count()}


def even_share(batch_size: int) -> int:
    """The batch size rounded up until it divides among the devices."""
    return -(-batch_size // mesh().size) * mesh().size


def own_share(examples: Any) -> Any:
    """Inside `spmd`: this device's part of a batch."""
    device = jax.lax.axis_index(AXIS)

    def part(array: jax.Array) -> jax.Array:
        padding = [(0, even_share(len(array)) - len(array))] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(mesh().size, -1, *array.shape[1:])[device]

    return jax.tree.map(part, examples)


def joined_shares(shares: Any, like: Any) -> Any:
    """Inside `spmd`: the reverse of `own_share`."""
    whole = jax.lax.all_gather(shares, AXIS, tiled=True)
    return jax.tree.map(lambda array, old: array[: len(old)], whole, like)


def summed(tree: Any) -> tuple[jax.Array, Callable]:
    """Inside `spmd`: the sum over all devices, in the form that `ravel_pytree` gives.

    As one vector, the devices meet only once, and what is done to all of it compiles only once.
    """
    leaves = jax.tree.leaves(tree)
    starts = np.cumsum([0, *(leaf.size for leaf in leaves)])
    # Piece by piece, behind a barrier: on a CPU, a concatenation can take 50 ns a number.
    vector = jnp.zeros(starts[-1], jnp.result_type(*leaves))
    vector = jax.lax.optimization_barrier(vector) if on_cpu() else vector
    for start, leaf in zip(starts, leaves, strict=False):
        vector = jax.lax.dynamic_update_slice(vector, leaf.ravel().astype(vector.dtype), (start,))
    return jax.lax.psum(vector, AXIS), ravel_pytree(tree)[1]


def replicate(tree: Any) -> Any:
    """Puts the arrays on every device. CPU devices share one copy."""
    return _placed(jax.tree.map(_aligned, tree), P())


def copied(tree: Any) -> Any:
    """Replicated arrays, in memory of their own."""
    return on_every_device(_copy)(tree)


def _copy(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)


def _placed(tree: Any, spec: P) -> Any:
    sharding = NamedSharding(mesh(), spec)
    if hosts.count() == 1:
        return jax.device_put(tree, sharding)

    def place(array: Any) -> jax.Array:
        # Each host hands over only its own devices' share.
        if getattr(array, "sharding", None) == sharding:
            return array
        return jax.make_array_from_callback(
            np.shape(array), sharding, np.asarray(array).__getitem__
        )

    return jax.tree.map(place, tree)


def on_every_device(function: Callable, in_place: bool = False) -> Callable:
    """For a function of replicated arrays. `in_place` gives it the memory of its first argument."""
    return spmd(function, P(), P(), in_place, mesh())


@functools.lru_cache(maxsize=64)
def spmd(function: Callable, inputs: Any, outputs: P, in_place: bool, mesh: Mesh) -> Callable:
    """Compiles `function` to run on each device's share. Every host gets all of the result."""

    def mapped(*arguments: Any) -> Any:
        # jaxlib 0.11.2 crashes if an empty array enters shard_map, so each device makes its own.
        def refilled(spec: P, whole: Any, share: Any) -> Any:
            def own(array: Any, part: Any) -> Any:
                rows = array.size or len(array) // (mesh.size if spec else 1)
                return part if array.size else jnp.zeros((rows, *array.shape[1:]), array.dtype)

            return jax.tree.map(own, whole, share)

        def on_device(*shares: Any) -> Any:
            return function(*jax.tree.map(refilled, inputs, arguments, shares))

        filled = jax.tree.map(lambda array: array if array.size else None, arguments)
        specs: dict[str, Any] = {"in_specs": inputs, "out_specs": outputs, "check_vma": False}
        return jax.shard_map(on_device, mesh=mesh, **specs)(*filled)

    return jax.jit(
        mapped,
        donate_argnums=(0,) if in_place else (),
        out_shardings=NamedSharding(mesh, P() if hosts.count() > 1 else outputs),
        compiler_options=_compiler_options(),
    )


def _compiler_options() -> dict[str, Any]:
    """What the user has set in XLA_FLAGS stands."""
    options = _CPU_OPTIONS if on_cpu() else {}
    return {name: v for name, v in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


def map_batches(function: Callable, shared: Any, examples: Any, batch_size: int) -> Any:
    """`function(shared, batch)` over any number of examples, as NumPy arrays.

    Every call has the same shape, and equal functions share one compilation.
    """
    size, count = even_share(batch_size), len(jax.tree.leaves(examples)[0])

    def batch(start: int) -> Any:
        stop = start + size
        rows = slice(start, stop) if stop <= count else np.arange(start, stop).clip(max=count - 1)
        return _placed(jax.tree.map(lambda array: array[rows], examples), P(AXIS))

    mapped = spmd(function, (P(), P(AXIS)), P(AXIS), False, mesh())
    results = [mapped(shared, batch(start)) for start in range(0, count, size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that CPU devices can use in place. XLA copies any other for each of them."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def _aligned(array: Any) -> Any:
    if not isinstance(array, np.ndarray) or array.ctypes.data % _ALIGNMENT == 0:
        return array
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy
