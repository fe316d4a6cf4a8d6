"""Refuses a job that cannot fit in memory, before anything of its size is made."""

from pathlib import Path
from typing import Any

import psutil

from seqjax.errors import UserError
from seqjax.training import devices

# Weights, their gradient, two moments, the average, and the copy that a stretch starts from.
_COPIES = 6
# Numbers that a unit keeps of each step, for the way back.
_KEPT = 6


def require_room(parameters: float, activations: float, flags: str, copies: int = _COPIES) -> None:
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
            f"{there / 1e9:,.0f}. Lower {flags}."
        )


def stack_size(config: Any, features: int, steps: int) -> tuple[float, float]:
    """Parameters and activations of a stack of the plainest cell, from a resolved config."""
    units = config.hidden * (2 if config.bidirectional else 1)
    inputs = features + config.hidden + (config.layers - 1) * (units + config.hidden)
    return units * inputs, config.batch_size * steps * (features + _KEPT * units * config.layers)


def _host_memory() -> int:
    physical, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else ""
    return min(physical, int(allowed)) if allowed.isdigit() else physical
