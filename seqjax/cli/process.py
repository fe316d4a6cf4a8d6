"""Settings of the whole process. The command owns its process; the library leaves them alone."""

import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune() -> None:
    # Importing JAX makes a million objects, and Python would walk them again and again.
    gc.set_threshold(200_000, 20, 100)
    if platform.libc_ver()[0] == "glibc":
        # Memory that went back to the system costs a fault for each page when it is next used.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)
