"""Shares an ablation's runs among hosts. Each trains its own, and sends them to the leader."""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jax

from seqjax.ablation.workers import Ended
from seqjax.base.errors import Interrupted, signal_of
from seqjax.training import hosts
from seqjax.training.config import RunConfig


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
        # Runs that were stopped go back to their hosts, and on from their checkpoints.
        begun = hosts.exchange(_packed(some, [p for p in range(len(some)) if p % count]))[0]
        if index:
            _unpack(begun, some)
        try:
            with hosts.alone():
                failures.update(run_all(list(some[index::count])))
        except KeyboardInterrupt as error:
            stopped = signal_of(error)
        sent = hosts.exchange(_packed(some, range(index, len(some), count) if index else []))
        ends = hosts.gathered([[some.index(config), why] for config, why in failures.items()])
        if index == 0:
            for packed in sent:
                _unpack(packed, some)
            yield from ((some[place], failure) for own in ends for place, failure in own)
        if stopped := max(hosts.gathered(stopped)):
            raise Interrupted("Stopped.", stopped)


def _packed(configs: Sequence[RunConfig], places: Iterable[int]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for place in places:
            folder = Path(configs[place].out)
            for file in folder.rglob("*"):
                archive.write(file, f"{place}/{file.relative_to(folder)}")
    return packed.getvalue()


def _unpack(packed: bytes, configs: Sequence[RunConfig]) -> None:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for place in {name.partition("/")[0] for name in archive.namelist()}:
            out = Path(configs[int(place)].out)
            scratch = out.with_name(f".partial-{out.name}")
            archive.extractall(
                scratch, [n for n in archive.namelist() if n.startswith(f"{place}/")]
            )
            shutil.rmtree(out, ignore_errors=True)
            (scratch / place).rename(out)
            shutil.rmtree(scratch)
