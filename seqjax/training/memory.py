"""Refuses a job that cannot fit in memory, before anything of its size is made."""

from pathlib import Path
from typing import Any

import psutil

from seqjax.base.errors import UserError, listing
from seqjax.training import devices

# Weights, their gradient, two moments, the average, and the copy that a stretch starts from.
_COPIES = 6
# Numbers that a unit keeps of each step, for the backward pass.
_KEPT = 6


def require_memory(
    parameters: float, activations: float, flags: str, copies: int = _COPIES
) -> None:
    """Both are counts of numbers; `activations` is for a whole batch. The estimate errs low."""
    mesh = devices.mesh()
    if stats := mesh.local_devices[0].memory_stats():
        needed, there = 4 * (copies * parameters + activations / mesh.size), stats["bytes_limit"]
    else:
        local = len(mesh.local_devices)
        needed, there = 4 * local * (copies * parameters + activations / mesh.size), _host_memory()
    if needed > there:
        raise UserError(
            f"These settings need at least {needed / 1e9:,.0f} GB of memory, and there are "
            f"{there / 1e9:,.0f}. Lower one of {flags}."
        )


def require_memory_for_network(
    config: Any, features: int, steps: int, words: int = 0, scored: int = 0
) -> None:
    """For a stack of the plainest cell, with `words` embedded and `scored` at every step."""
    units = config.hidden * (2 if config.bidirectional else 1)
    inputs = features + config.hidden + (config.layers - 1) * (units + config.hidden)
    a_step = features + _KEPT * units * config.layers + 2 * scored
    sizes = "hidden layers embedding vocab_size batch_size lookback max_length"
    flags = listing(f"--{name}" for name in sizes.split() if hasattr(config, name))
    require_memory(units * inputs + words * features, config.batch_size * steps * a_step, flags)


def _host_memory() -> int:
    physical, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else ""
    return min(physical, int(allowed)) if allowed.isdigit() else physical
