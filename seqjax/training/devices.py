"""One mesh over all devices, and the ways to run a function on it."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import loky
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from seqjax.files import cache_folder

AXIS = "batch"
_ALIGNMENT = 64
# A step's operations are too small to share among threads, so they are scheduled one by one.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,  # As fast as 3, in a third of the time to compile.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def use_all_cores() -> None:
    """Gives JAX a CPU device for each core, and a compilation cache on disk.

    Call it before the first JAX operation. What the user has set in the environment stands.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not (chosen or "JAX_NUM_CPU_DEVICES" in os.environ):
        jax.config.update("jax_num_cpu_devices", loky.cpu_count())
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@functools.cache
def mesh() -> Mesh:
    return jax.make_mesh((jax.device_count(),), (AXIS,), axis_types=(AxisType.Auto,))


def describe() -> dict[str, Any]:
    device = jax.devices()[0]
    return {"platform": device.platform, "kind": device.device_kind, "count": jax.device_count()}


def even_share(batch_size: int) -> int:
    """The batch size rounded up until it divides among the devices."""
    return -(-batch_size // mesh().size) * mesh().size


def own_share(examples: Any) -> tuple[Any, jax.Array]:
    """Inside `spmd`: this device's part of a batch, and its examples' places in the whole.

    The first array has a row for each example.
    """
    device = jax.lax.axis_index(AXIS)
    share = jax.tree.map(lambda a: a.reshape(mesh().size, -1, *a.shape[1:])[device], examples)
    size = len(jax.tree.leaves(share)[0])
    return share, device * size + np.arange(size)


def summed(tree: Any) -> Any:
    """Inside `spmd`: the sum over all devices."""
    if mesh().size == 1 or jax.default_backend() != "cpu":
        return jax.lax.psum(tree, AXIS)
    # As one vector, since CPU devices wait for each other once for every array. It is filled in
    # piece by piece, because XLA's fused concatenation can take 50 ns a number.
    leaves, structure = jax.tree.flatten(tree)
    starts = np.cumsum([0, *(leaf.size for leaf in leaves)])
    vector = jnp.zeros(starts[-1])
    for start, leaf in zip(starts, leaves, strict=False):
        vector = jax.lax.dynamic_update_slice(vector, leaf.ravel(), (start,))
    pieces = jnp.split(jax.lax.psum(vector, AXIS), starts[1:-1])
    return structure.unflatten(p.reshape(x.shape) for p, x in zip(pieces, leaves, strict=True))


def replicate(tree: Any) -> Any:
    """Puts the arrays on every device. CPU devices share one copy."""
    return jax.device_put(jax.tree.map(_aligned, tree), NamedSharding(mesh(), P()))


def copied(tree: Any) -> Any:
    """On every device, in memory of its own."""
    return jax.device_put(tree, NamedSharding(mesh(), P()), may_alias=False)


def spmd(function: Callable, inputs: tuple[P, ...], outputs: P, in_place: bool = False) -> Callable:
    """Compiles `function` to run on each device's share of the arguments.

    `in_place` gives it the memory of its first argument.
    """
    mapped = jax.shard_map(
        function, mesh=mesh(), in_specs=inputs, out_specs=outputs, check_vma=False
    )
    options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(mapped, donate_argnums=(0,) * in_place, compiler_options=options)


@functools.lru_cache(maxsize=32)
def _over_examples(function: Callable) -> Callable:
    return spmd(function, (P(), P(AXIS)), P(AXIS))


def map_batches(function: Callable, shared: Any, examples: Any, batch_size: int) -> Any:
    """`function(shared, batch)` over any number of examples, as NumPy arrays.

    Every call has the same shape, and equal functions share one compilation.
    """
    size, count = even_share(batch_size), len(jax.tree.leaves(examples)[0])

    def batch(start: int) -> Any:
        stop = start + size
        rows = slice(start, stop) if stop <= count else np.arange(start, stop).clip(max=count - 1)
        return jax.tree.map(lambda array: array[rows], examples)

    results = [_over_examples(function)(shared, batch(start)) for start in range(0, count, size)]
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
