"""One trial of tuning: how it ended, and whether to stop it early."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from seqjax.ablation.arms import DIVERGED
from seqjax.base.errors import Pruned
from seqjax.report.run import read_history, sign_of
from seqjax.runs.run import Run
from seqjax.training.config import RunConfig

# Scores before this share of the epochs say more of the warm-up than of the end.
_EARLIEST_STOP = 0.25


@dataclasses.dataclass
class Attempt:
    """A trial that has been asked for. `trial` is Optuna's."""

    trial: Any
    values: dict[str, Any]
    config: RunConfig | None
    epochs: int
    impossible: str = ""

    def outcome(self) -> dict[str, Any]:
        """As far as its folder shows, in a form that other hosts can be sent."""
        found: dict[str, Any] = {"name": "", "costs": [], "score": math.nan, "seconds": 0}
        if not self.config:
            return found | {"state": self.impossible}
        history = read_history(Path(self.config.out))
        sign, costs = _costs(history, self.config.higher_is_better())
        found["costs"] = costs
        if epochs := stops_after(copy.deepcopy(self.trial), costs, self.epochs):
            found |= {
                "score": sign * min(costs[:epochs]),
                "seconds": history["seconds"][epochs - 1],
            }
            return found | {"state": "pruned"}
        if not Path(self.config.out, "metrics.json").exists():
            return found | {"state": "diverged" * Path(self.config.out, DIVERGED).exists()}
        metrics = Run(self.config.out).metrics
        name = metrics["ranked_by"][0]
        score = metrics["valid"][name]
        found |= {"name": name, "sign": sign_of(name, metrics), "seconds": metrics["seconds"]}
        if score is None:
            return found | {"state": "diverged"}
        return found | {"state": "ok", "score": score, "scored_on": [metrics["scored_on"], name]}

    def watcher(self) -> Callable[[], None]:
        """It holds no config, since a user's may not survive pickling."""
        assert self.config
        higher = self.config.higher_is_better()
        return functools.partial(_watch, self.trial, Path(self.config.out), higher, self.epochs)


def _costs(history: dict[str, list[float]], higher: Sequence[str]) -> tuple[int, list[float]]:
    """The deciding score's sign, and its value in each epoch, turned so that lower is better."""
    name = next((name for name in history if name.startswith("valid_")), "")
    sign = -1 if name.removeprefix("valid_") in higher else 1
    return sign, [sign * score for score in history.get(name, [])]


def stops_after(trial: Any, costs: list[float], epochs: int) -> int:
    """Reports the costs to Optuna. Returns the epoch after which it stops the trial, or 0."""
    for epoch, cost in enumerate(itertools.accumulate(costs, min), 1):
        if _EARLIEST_STOP * epochs <= epoch < epochs:
            trial.report(cost, epoch)
            if trial.should_prune():
                return epoch
    return 0


def _watch(trial: Any, run: Path, higher: Sequence[str], epochs: int) -> None:
    if stops_after(copy.deepcopy(trial), _costs(read_history(run), higher)[1], epochs):
        raise Pruned
