"""Everything that a resume needs: arrays by name, through Orbax, and the progress, as JSON."""

import contextvars
import dataclasses
import json
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from seqjax.base import files, migration
from seqjax.base.errors import Unfinished, UserError
from seqjax.base.terminal import note
from seqjax.training import devices, hosts
from seqjax.training.weights import Weights, by_name, checked, replaced

# Called with the run's folder after each save.
AFTER_SAVE = contextvars.ContextVar[Callable[[Path], None]]("after_save", default=lambda _: None)
# Orbax knows the save under way by one number for the whole process, so two at a time get mixed up.
_ONE_AT_A_TIME = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far training has come. Patience and the plateau's rate follow from the history."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best_epoch: int = 0
    steps: int = 0
    seconds: float = 0
    # Of the epoch under way.
    epoch_steps: int = 0
    loss_sum: float = 0
    weight_sum: float = 0
    gradient_norm_sum: float = 0
    learning_rate: float = 0


@dataclasses.dataclass(frozen=True)
class Snapshot:
    state: Any
    # Empty if the last weights are the ones to keep, since the state has those.
    best: Weights
    progress: Progress


def save(folder: Path, snapshot: Snapshot) -> None:
    """A checkpoint is renamed into place when it is whole. The one before stays as a spare."""
    progress = snapshot.progress
    path = folder.absolute() / f"{progress.steps + len(progress.history):012d}"
    if hosts.index() or path.exists():
        return
    arrays = {"latest": by_name(snapshot.state), "best": snapshot.best}
    try:
        _write(path, jax.tree.map(_writable, arrays), progress)
    except (OSError, ValueError) as error:  # TensorStore's is a ValueError.
        reason = "the disk is full" if "No space left" in str(error) else str(error)[:200]
        raise OSError(f"Could not save in {folder}: {reason}. Resume when it can.") from error
    finally:
        _keep_only(folder, 2)
    AFTER_SAVE.get()(folder.parent)


def finish(folder: Path) -> None:
    """Once training has ended, the spare is a copy of the last checkpoint."""
    if whole := _whole(folder):
        _keep_only(folder, 1)
        shutil.copytree(whole[-1], folder / ".partial")
        (folder / ".partial").rename(folder / "spare")


def restore(folder: Path, like: Snapshot) -> Snapshot | None:
    """The newest snapshot in the folder, in the form of `like`, on today's devices."""

    def read() -> Snapshot | None:
        if not (saved := _newest(folder, may_go_back=True)):
            return None
        names, whose = by_name(like.state), f"The checkpoint in {folder}"
        state = checked(migration.state(saved.state, names, like.best), names, whose)
        return Snapshot(state, checked(saved.best, like.best, whose), saved.progress)

    saved = hosts.raise_on_all_hosts(read)
    if not (progress := hosts.gathered(saved and dataclasses.asdict(saved.progress))[0]):
        return None
    state, best = (saved.state, saved.best) if saved else ({}, {})
    if hosts.count() > 1:
        state, best = hosts.leaders_arrays(state), hosts.leaders_arrays(best)
    return Snapshot(devices.replicate(replaced(like.state, state)), best, Progress(**progress))


def best_weights(run: Path, within: str = "") -> Weights:
    """Those with the best validation score. `weights.checked` fits them to a model."""
    saved = _newest(run / within / "checkpoints")
    if not saved or not saved.progress.best_epoch:
        raise Unfinished(run)
    if saved.best:
        return saved.best
    latest = migration.weights(saved.state, dict.fromkeys(["params.inputs", "params.outputs"]))
    return {n.removeprefix("params."): a for n, a in latest.items() if n.startswith("params.")}


def _whole(folder: Path) -> list[Path]:
    """From the oldest to the newest."""
    return sorted(path for path in folder.absolute().glob("*") if path.name.isdigit())


def _keep_only(folder: Path, newest: int) -> None:
    for other in set(folder.absolute().iterdir()) - set(_whole(folder)[-newest:]):
        files.remove(other)


def _newest(folder: Path, may_go_back: bool = False) -> Snapshot | None:
    """Training may go back to the one before, since it then ends as it would have."""
    if not (whole := _whole(folder)):
        return None
    try:
        return _read(whole[-1])
    except UserError:
        spares = [*folder.absolute().glob("spare"), *(whole[-2:-1] if may_go_back else [])]
        if not spares:
            raise
    spare = _read(spares[0])
    note(f"The checkpoint {whole[-1]} is damaged, so its spare is used.")
    if may_go_back:
        files.remove(whole[-1])
    return spare


def _write(path: Path, arrays: dict[str, Weights], progress: Progress) -> None:
    scratch = path.with_name(".partial")
    with _ONE_AT_A_TIME:
        _checkpointer().save(scratch / "arrays", arrays, force=True)
    (scratch / "progress.json").write_text(json.dumps(dataclasses.asdict(progress)))
    files.write_checksums(scratch, ["."])
    scratch.rename(path)


def _read(path: Path) -> Snapshot:
    with files.explaining_damage(f"the checkpoint {path}"), _ONE_AT_A_TIME:
        files.verify_checksums(path)
        stored = _checkpointer().handler.metadata(path / "arrays").tree
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), stored)
        arrays = _checkpointer().restore(path / "arrays", restore_args=as_numpy)
        return Snapshot(
            arrays["latest"], arrays.get("best", {}), Progress(**migration.progress(path))
        )


def _checkpointer() -> ocp.Checkpointer:
    """Of this host alone. By default, Orbax waits for all hosts and writes from JAX's first."""
    here = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(here, {here}, f"host{here}")
    local = ocp.type_handlers.ArrayHandler(
        primary_host=None, replica_id=None, use_replica_parallel=False
    )
    handlers = (np.ndarray, ocp.type_handlers.NumpyHandler()), (jax.Array, local)
    registry = ocp.type_handlers.create_type_handler_registry(*handlers)
    handler = ocp.PyTreeCheckpointHandler(
        multiprocessing_options=alone, type_handler_registry=registry
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _writable(array: Any) -> Any:
    """Other hosts than JAX's first can save only arrays that every host is said to have."""
    array = np.asarray(array)
    if jax.process_index() == 0:
        return array
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "all"), jax.P())
    return jax.make_array_from_callback(array.shape, everywhere, array.__getitem__)
