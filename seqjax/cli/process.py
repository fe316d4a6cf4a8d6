"""Settings of the whole process. The command owns its process; the library leaves them alone."""

import gc
import logging
import os
import platform
import sys

# Memory that went back to the system costs a fault for each page when it is next used, and XLA
# asks for its scratch memory anew at every call. So keep more of it, and ask for large pages.
_ALLOCATOR = {"hugetlb": 1, "mmap_threshold": 32 << 20, "trim_threshold": 32 << 20}


def tune() -> None:
    """May start the command again, in this process: glibc reads its settings only once."""
    if "GLIBC_TUNABLES" not in os.environ and platform.libc_ver()[0] == "glibc":
        settings = (f"glibc.malloc.{name}={value}" for name, value in _ALLOCATOR.items())
        os.environ["GLIBC_TUNABLES"] = ":".join(settings)
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # In a read-only home, Matplotlib works but complains.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    # Importing JAX makes a million objects, and Python would walk them again and again.
    gc.set_threshold(200_000, 20, 100)
