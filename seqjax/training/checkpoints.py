"""Everything that a resume needs, saved and restored through Orbax."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from seqjax.errors import UserError
from seqjax.training import devices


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
    """Orbax renames a checkpoint into place when it is whole; older ones go only after that."""
    position = snapshot.position
    path = folder.absolute() / f"{position.steps + len(position.history):012d}"
    if path.exists():
        return
    arrays = {"latest": jax.tree.leaves(snapshot.state), "best": jax.tree.leaves(snapshot.best)}
    items = ocp.args.Composite(
        arrays=ocp.args.StandardSave(jax.tree.map(np.asarray, arrays)),
        position=ocp.args.JsonSave(dataclasses.asdict(position)),
    )
    _checkpointer().save(path, items)
    for other in folder.absolute().iterdir():
        if other != path:
            shutil.rmtree(other)


def restore(folder: Path, like: Snapshot) -> Snapshot | None:
    """The newest snapshot in the folder, in the shape of `like`, on today's devices."""
    saved = _read(folder)
    if saved is None:
        return None
    state = jax.tree.unflatten(jax.tree.structure(like.state), saved.state)
    best = jax.tree.unflatten(jax.tree.structure(like.best), saved.best)
    return Snapshot(devices.replicate(state), devices.replicate(best), saved.position)


def best_weights(folder: Path) -> list[np.ndarray] | None:
    """The leaves of the weights with the best validation score, if an epoch has ended."""
    saved = _read(folder)
    return saved.best if saved and saved.position.best_epoch else None


def latest_state(folder: Path) -> list[np.ndarray]:
    saved = _read(folder)
    if saved is None:
        raise UserError(f"{folder} holds no checkpoint. Restore it from a copy, or train again.")
    return saved.state


def _read(folder: Path) -> Snapshot | None:
    whole = [path for path in folder.absolute().glob("*") if path.name.isdigit()]
    if not whole:
        return None
    items = ocp.args.Composite(arrays=ocp.args.StandardRestore(), position=ocp.args.JsonRestore())
    try:
        saved = _checkpointer().restore(max(whole), items)
        arrays, position = saved["arrays"], Position(**saved["position"])
    except Exception as error:  # Orbax and TensorStore raise many kinds for a damaged file.
        raise UserError(
            f"The checkpoint {max(whole)} is damaged. Restore it from a copy, or train again "
            "with --overwrite."
        ) from error
    return Snapshot(arrays["latest"], arrays.get("best", []), position)


def _checkpointer() -> ocp.Checkpointer:
    return ocp.Checkpointer(ocp.CompositeCheckpointHandler())
