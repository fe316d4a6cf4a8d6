"""Sets JAX up for this machine. Importing the library does none of this."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import loky

from seqjax.base import terminal
from seqjax.base.errors import UserError
from seqjax.base.files import cache_folder
from seqjax.training import hosts
from seqjax.training.config import MachineConfig

# Each device holds a copy of the model. XLA's own threads use the cores beyond these.
MOST_CPU_DEVICES = 8


def use_all_cores() -> None:
    """Gives JAX a CPU device for each core, up to 8, and a compilation cache on disk.

    Call it before the first JAX operation. What the user has set in the environment stands.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not (chosen or "JAX_NUM_CPU_DEVICES" in os.environ):
        jax.config.update("jax_num_cpu_devices", min(loky.cpu_count(), MOST_CPU_DEVICES))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _drop_damaged_programs(cache_folder() / "compiled")


def use_machine(**settings: Any) -> None:
    """`use_all_cores`, and then what the flags device, distributed, coordinator... ask for."""
    machine = MachineConfig(**settings)
    use_all_cores()
    if machine.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"  # An ablation's workers read it too.
        jax.config.update("jax_platforms", "cpu")
    if machine.distributed or machine.coordinator:
        hosts.join(machine)
        terminal.SILENT.set(hosts.index() > 0)
    if machine.device not in (None, "cpu") and jax.default_backend() != machine.device:
        raise UserError(
            f"--device={machine.device}, but JAX finds only a {jax.default_backend()}. If there is "
            f"one, run this in the project's folder: pip install -e '.[{machine.device}]'"
        )


def _drop_damaged_programs(cache: Path) -> None:
    """JAX never replaces an entry that it cannot read, and would warn of it in every run."""
    show = warnings.showwarning

    def drop_or_show(message: Any, *details: Any, **named: Any) -> None:
        if found := re.match(r"Error reading persistent .* for '([\w.-]+)'", str(message)):
            for entry in cache.glob(f"{found[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *details, **named)

    warnings.showwarning = drop_or_show
