"""Keeps the memory of a large table close to its size."""

import ctypes
import platform

import pyarrow


def release_memory() -> None:
    """Returns freed memory to the system. Allocators keep it, which doubles a large job's peak."""
    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
