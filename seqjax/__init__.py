"""Recurrent networks in JAX: fast experiments and ablations from one command."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `seqjax --help` does not wait for JAX.
_HOMES = {
    "train": "runs.start",
    "load": "runs.run",
    "Run": "runs.run",
    "ablate": "ablation.study",
    "compare": "ablation.results",
    "VectorSpace": "text.vector_space",
    "find_cell": "cells.table",
    "Cell": "cells.cell",
    **dict.fromkeys(["cell", "Affine"], "cells.affine"),
    "sigmoid": "cells.parts",
    **dict.fromkeys(["diagonal", "matrix_memory", "stabilized"], "cells.recurrences"),
    "check_cell": "scan.check",
    **dict.fromkeys(["array_task", "TaskConfig", "Batch", "Metric"], "tasks.arrays"),
    **dict.fromkeys(["Task", "Problem"], "tasks.task"),
    "Outcome": "report.outcome",
    "train_model": "training.loop",
    "Inference": "training.inference",
    "setting": "base.settings",
    "make_network": "layers.network",
    "Recurrent": "layers.recurrent",
    "Residual": "layers.residual",
    **dict.fromkeys(["beam_search", "unroll", "Sampling"], "layers.decoding"),
    "use_all_cores": "training.machine",
    "use_machine": "training.machine",
    "UserError": "base.errors",
    "Diverged": "base.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"seqjax.{_HOMES[name]}"), name)
