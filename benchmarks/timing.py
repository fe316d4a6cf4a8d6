"""What the benchmarks share: fair environments, and a command's time and memory."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class Bench:
    # The Python that has the peers, and the folder of the data sets.
    python: Path
    data: Path | None
    quick: bool
    turns: int


def environment(peer: bool, **variables: str) -> dict[str, str]:
    """No contender is held to an old BLAS kernel, and a peer's allocator keeps its memory."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENBLAS_", "GLIBC_"))}
    kept |= {"TF_CPP_MIN_LOG_LEVEL": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    keep_memory = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], "4000000000")
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return kept | (keep_memory if peer else {}) | {"PYTHONPATH": path} | variables


def timed(command: list, env: dict[str, str], status: int = 0) -> dict[str, float]:
    """A command's seconds and peak gigabytes, and the JSON that it prints."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=output, stderr=errors)
        _, code, usage = os.wait4(process.pid, 0)
        found = {"seconds": time.perf_counter() - start, "gigabytes": usage.ru_maxrss / 1e6}
        output.seek(0), errors.seek(0)
        if os.waitstatus_to_exitcode(code) != status:
            sys.exit(f"{' '.join(map(str, command))}\n{errors.read()[-3000:]}")
        printed = output.read()
    return found | (json.loads(printed) if printed.startswith("{") else {})


def apart(make: Callable[..., Path], *arguments: object) -> Path:
    """Makes a file in another process. A command's peak memory starts from this one's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(make, *arguments).result()


def own(folder: Path, *arguments: object, status: int = 0) -> dict[str, float]:
    """A seqjax command. Its compilation cache is in `folder`, so a new folder starts empty."""
    command = [sys.executable, "-m", "seqjax", *map(str, arguments)]
    return timed(command, environment(False, SEQJAX_CACHE=str(folder)), status)


def table(header: str, rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Markdown lines. `header` has the column names between bars."""
    yield f"| {header} |"
    yield "|---" * (header.count("|") + 1) + "|"
    for row in rows:
        yield f"| {' | '.join(map(str, row))} |"
    yield ""
