"""Everything that a resume needs, saved and restored through Orbax."""

import dataclasses
import shutil
import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from seqjax.errors import Unfinished, UserError
from seqjax.files import explaining_damage, remove, verify_checksums, write_checksums
from seqjax.terminal import note
from seqjax.training import devices, hosts, remote

# Orbax knows the save under way by one number for the whole process, so two at a time get mixed up.
_ONE_AT_A_TIME = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Position:
    """How far training has come. Patience and the best epoch follow from the history."""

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
    best: Any
    position: Position


def save(folder: Path, snapshot: Snapshot) -> None:
    """A checkpoint is renamed into place when it is whole. The one before stays as a spare."""
    position = snapshot.position
    path = folder.absolute() / f"{position.steps + len(position.history):012d}"
    if hosts.index() or path.exists():
        return
    arrays = {"latest": jax.tree.leaves(snapshot.state), "best": jax.tree.leaves(snapshot.best)}
    try:
        hosts.apart(
            _write_items, path, jax.tree.map(np.asarray, arrays), dataclasses.asdict(position)
        )
    except (OSError, ValueError) as error:  # TensorStore's is a ValueError.
        reason = "the disk is full" if "No space left" in str(error) else str(error)[:200]
        raise OSError(
            f"Could not save in {folder}: {reason}. Resume when that is mended."
        ) from error
    finally:
        _keep_only(folder, 2)
    remote.push(folder.parent)


def finish(folder: Path) -> None:
    """Once training has ended, the spare is a copy of the last checkpoint."""
    if whole := _whole(folder):
        _keep_only(folder, 1)
        shutil.copytree(whole[-1], folder / ".partial")
        (folder / ".partial").rename(folder / "spare")


def _keep_only(folder: Path, newest: int) -> None:
    for other in set(folder.absolute().iterdir()) - set(_whole(folder)[-newest:]):
        remove(other)


def restore(folder: Path, like: Snapshot) -> Snapshot | None:
    """The newest snapshot in the folder, in the shape of `like`, on today's devices."""
    saved = _from_leader(hosts.together(lambda: _read_or_spare(folder)))
    if saved is None:
        return None
    if list(map(np.shape, saved.state)) != list(map(np.shape, jax.tree.leaves(like.state))):
        raise UserError(
            f"The checkpoint in {folder} is not of this run. Train again with --overwrite."
        )
    state = jax.tree.unflatten(jax.tree.structure(like.state), saved.state)
    best = jax.tree.unflatten(jax.tree.structure(like.best), saved.best)
    return Snapshot(devices.replicate(state), devices.replicate(best), saved.position)


def best_weights(run: Path, within: str = "") -> list[np.ndarray]:
    """The leaves of the weights with the best validation score."""
    saved = _read(run / within / "checkpoints")
    if not saved or not saved.position.best_epoch:
        raise Unfinished(run)
    return saved.best


def latest_state(folder: Path) -> list[np.ndarray]:
    saved = _read(folder)
    if saved is None:
        raise UserError(f"{folder} holds no checkpoint. Restore it from a copy, or train again.")
    return saved.state


def _from_leader(saved: Snapshot | None) -> Snapshot | None:
    if hosts.count() == 1:
        return saved
    outline = hosts.gathered(saved and [len(saved.state), dataclasses.asdict(saved.position)])[0]
    if not outline:
        return None
    arrays = hosts.leaders_arrays([*saved.state, *saved.best] if saved else [])
    return Snapshot(arrays[: outline[0]], arrays[outline[0] :], Position(**outline[1]))


def _whole(folder: Path) -> list[Path]:
    """From the oldest to the newest."""
    paths = folder.absolute().glob("*")
    return sorted(path for path in paths if path.name.isdigit())


def _read_or_spare(folder: Path) -> Snapshot | None:
    """Training from the spare ends as it would have from the newest."""
    try:
        return _read(folder)
    except UserError:
        if len(whole := _whole(folder)) < 2:
            raise
    note(f"The checkpoint {whole[-1]} is damaged, so training goes on from the one before.")
    remove(whole[-1])
    return _read(folder)


def _read(folder: Path) -> Snapshot | None:
    if not (whole := _whole(folder)):
        return None
    try:
        return _read_one(whole[-1])
    except UserError:
        if not (folder / "spare").exists():
            raise
    spare = _read_one(folder.absolute() / "spare")
    note(f"The checkpoint {whole[-1]} is damaged, so its spare copy is used.")
    return spare


def _read_one(path: Path) -> Snapshot:
    with explaining_damage(f"the checkpoint {path}"):
        verify_checksums(path)
        arrays, fields = hosts.apart(_read_items, path)
        return Snapshot(arrays["latest"], arrays.get("best", []), Position(**fields))


def _write_items(path: Path, arrays: dict[str, list], position: dict[str, Any]) -> None:
    items = ocp.args.Composite(
        arrays=ocp.args.StandardSave(arrays), position=ocp.args.JsonSave(position)
    )
    scratch = path.with_name(".partial")
    with _ONE_AT_A_TIME:
        ocp.Checkpointer(ocp.CompositeCheckpointHandler()).save(scratch, items, force=True)
    write_checksums(scratch, ["."])
    scratch.rename(path)


def _read_items(path: Path) -> tuple[dict[str, list], dict[str, Any]]:
    items = ocp.args.Composite(arrays=ocp.args.StandardRestore(), position=ocp.args.JsonRestore())
    with _ONE_AT_A_TIME:
        saved = ocp.Checkpointer(ocp.CompositeCheckpointHandler()).restore(path, items)
    return saved["arrays"], saved["position"]
