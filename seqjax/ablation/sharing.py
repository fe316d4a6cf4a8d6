"""Shares an ablation's runs among hosts. Each trains its own, and sends them to the leader."""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax

from seqjax.errors import Interrupted
from seqjax.training import hosts
from seqjax.training.config import RunConfig

Ended = Iterator[tuple[RunConfig, str]]


def among_hosts(configs: Sequence[RunConfig], run_all: Callable[[list], Ended]) -> Ended:
    """Like `run_all(configs)`. The hosts meet every few runs, so that a kill loses few."""
    if hosts.count() == 1:
        yield from run_all(list(configs))
        return
    count, index = hosts.count(), hosts.index()
    size = 2 * count * jax.local_device_count()
    for start in range(0, len(configs), size):
        some = configs[start : start + size]
        failures, stopped = dict[RunConfig, str](), 0
        try:
            with hosts.alone():
                failures.update(run_all(list(some[index::count])))
        except Interrupted as error:
            stopped = error.signal_number
        sent = hosts.exchange(_packed({some.index(c): Path(c.out) for c in failures if index}))
        ends = hosts.gathered([[some.index(config), why] for config, why in failures.items()])
        if index == 0:
            for host in range(count):
                for place, failure in ends[host]:
                    if host:
                        _unpack(sent[host], str(place), Path(some[place].out))
                    yield some[place], failure
        if stopped := max(hosts.gathered(stopped)):
            raise Interrupted("Stopped.", stopped)


def _packed(folders: dict[int, Path]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, folder in folders.items():
            for file in folder.rglob("*"):
                archive.write(file, f"{name}/{file.relative_to(folder)}")
    return packed.getvalue()


def _unpack(packed: bytes, name: str, out: Path) -> None:
    scratch = out.with_name(f".partial-{out.name}")
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(scratch, [n for n in archive.namelist() if n.startswith(f"{name}/")])
    shutil.rmtree(out, ignore_errors=True)
    (scratch / name).rename(out)
    shutil.rmtree(scratch)
