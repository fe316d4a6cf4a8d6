"""What training a task gives back: the contents of metrics.json, and what its page shows."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from seqjax.report.example_scores import ExampleScores
from seqjax.report.plots import Figure
from seqjax.report.tables import ResultTable
from seqjax.training.checkpoints import Progress

HELD_OUT = ("valid", "test")
Scores = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    # Both by held-out part, and the baselines' then by name.
    scores: dict[str, Scores]
    baselines: dict[str, dict[str, Scores]] = dataclasses.field(default_factory=dict)
    # The first ranks runs. The config's `metrics` say which way is better.
    ranked_by: list[str]
    # A hash of the examples scored. Only runs that agree in it are compared.
    scored_on: str
    # For each score in `ranked_by`, and what its examples are, in the plural.
    example_scores: ExampleScores = dataclasses.field(default_factory=dict)
    examples_are: str = "groups of examples"
    # The parts whose examples are the same in every fold.
    shared_by_folds: Sequence[str] = ("test",)
    parameters: int
    # Where training ended. A model without epochs leaves it out.
    progress: Progress = dataclasses.field(default_factory=Progress)
    shown: Sequence[ResultTable | Figure] = ()
    remarks: Sequence[str] = ()
    # What was scored, if that is more than --model.
    label: str = ""
    # Whether --model takes a baseline's name.
    baselines_are_models: bool = False

    def metrics(self) -> dict[str, Any]:
        return {
            **{part: self.scores[part] for part in HELD_OUT},
            "baselines": self.baselines.get("test", {}),
            "valid_baselines": self.baselines.get("valid", {}),
            "baselines_are_models": self.baselines_are_models,
            "label": self.label,
            "ranked_by": self.ranked_by,
            "scored_on": self.scored_on,
            "examples_are": self.examples_are,
            "shared_by_folds": list(self.shared_by_folds),
            "remarks": list(self.remarks),
            "parameters": self.parameters,
            "epochs": len(self.progress.history),
            "best_epoch": self.progress.best_epoch,
        }
