"""Ranks arms on validation scores, but only those that were scored on the same examples."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqjax.ablation.statistics import Estimate, difference, estimate
from seqjax.report.run import sign_of
from seqjax.report.tables import ResultTable, decimals_for, number
from seqjax.runs.run import Run

# In the folder of a run whose loss diverged.
DIVERGED = "diverged.txt"


@dataclasses.dataclass(frozen=True)
class ArmRuns:
    """An arm's finished runs, and the seeds whose loss diverged."""

    name: str
    labels: dict[str, str]
    runs: list[Run]
    diverged: list[int] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, name: str, labels: dict[str, str], ended: Sequence[Run]) -> "ArmRuns":
        diverged = [run.config.seed for run in ended if not run.finished]
        return cls(name, labels, [run for run in ended if run.finished], diverged)

    def scores(self, part: str, name: str) -> list[Any]:
        found = [run.metrics[part][name] for run in self.runs]
        return [math.nan if value is None else value for value in found]


@dataclasses.dataclass(frozen=True)
class Ranking:
    score: str
    # -1 if higher is better.
    sign: int
    # Best first. An arm with a diverged seed follows the sound ones: its mean hides that seed.
    arms: list[ArmRuns]
    # Each baseline's metrics, from the arm in which it did best on validation data.
    baselines: dict[str, dict[str, Any]]

    @property
    def remarks(self) -> list[str]:
        """What every run says of its own scores."""
        first, *others = (run.metrics["remarks"] for arm in self.arms for run in arm.runs)
        return [remark for remark in first if all(remark in other for other in others)]


def rank(arms: Sequence[ArmRuns]) -> list[Ranking]:
    groups: dict[tuple, list[ArmRuns]] = {}
    for arm in arms:
        if arm.runs:
            metrics = arm.runs[0].metrics
            groups.setdefault((metrics["scored_on"], metrics["ranked_by"][-1]), []).append(arm)
    return [_ranked(group) for group in groups.values()]


def _ranked(arms: list[ArmRuns]) -> Ranking:
    firsts = [arm.runs[0].metrics for arm in arms]
    score = next(
        name for name in firsts[0]["ranked_by"] if all(name in m["ranked_by"] for m in firsts)
    )
    sign = sign_of(score, firsts[0])
    arms = sorted(arms, key=lambda a: (bool(a.diverged), sign * np.mean(a.scores("valid", score))))
    baselines = {}
    for name in (n for n in firsts[0]["baselines"] if all(n in m["baselines"] for m in firsts)):
        best = min(firsts, key=lambda metrics: sign * metrics["valid_baselines"][name][score])
        baselines[name] = {"valid": best["valid_baselines"][name], "test": best["baselines"][name]}
    return Ranking(score, sign, arms, baselines)


def tables(arms: Sequence[ArmRuns]) -> list[ResultTable]:
    rankings = rank(arms)
    lost = [[arm.name, *[""] * 5, _divergence(arm)] for arm in arms if not arm.runs]
    if not rankings:
        return [ResultTable(["arm", "note"], [[row[0], row[-1]] for row in lost])]
    made = []
    for index, ranking in enumerate(rankings, 1):
        title = f"Group {index} of {len(rankings)} (each has its own examples or its own score)"
        made.append(_table(ranking, title * (len(rankings) > 1), lost * (index == len(rankings))))
    return made


def _table(ranking: Ranking, title: str, lost: list[list[str]]) -> ResultTable:
    score, best = ranking.score, ranking.arms[0].scores("valid", ranking.score)
    decimals, sign = decimals_for(float(np.mean(best))), ranking.sign
    # Where validation is half of the test file, only the other half had no say in the ranking.
    other_half = f"{score}_other_half"
    tested = other_half if other_half in ranking.arms[0].runs[0].metrics["test"] else score

    def shown(value: Estimate, plus: str = "") -> str:
        margin = "" if math.isnan(value.margin) else f" ± {number(value.margin, decimals)}"
        return plus * (value.mean >= 0) + number(value.mean, decimals) + margin

    rows = []
    for arm in ranking.arms:
        valid, is_best = arm.scores("valid", score), arm is ranking.arms[0]
        gap = difference(valid, best) if sign > 0 else difference(best, valid)
        # The median, since one seed also pays for compiling.
        seconds = np.median([run.metrics["seconds"] for run in arm.runs])
        scores = [
            shown(estimate(valid)),
            "" if is_best else shown(gap, "+"),
            shown(estimate(arm.scores("test", tested))),
        ]
        costs = [f"{arm.runs[0].metrics['parameters']:,}", f"{seconds:.1f}"]
        remark = _divergence(arm) or ("best" if is_best else _arm_remark(gap))
        rows.append([arm.name, *scores, *costs, remark])
    rows += lost
    for name, parts in ranking.baselines.items():
        on_valid, on_test = (number(parts[part][score], decimals) for part in ("valid", "test"))
        gap = estimate([sign * (parts["valid"][score] - value) for value in best])
        rows.append([name, on_valid, shown(gap, "+"), on_test, "", "", _baseline_remark(gap)])
    scored = [f"valid {score}", "behind the best", f"test {tested}"]
    return ResultTable(
        ["arm", *scored, "parameters", "seconds", "note"], rows, title, _notes(ranking)
    )


def _arm_remark(gap: Estimate) -> str:
    if math.isnan(gap.margin):
        return "one seed"
    return "" if gap.excludes_zero else "within noise"


def _baseline_remark(gap: Estimate) -> str:
    if abs(gap.mean) <= gap.margin:
        return "baseline, within noise"
    return "baseline, beats every arm" if gap.mean < 0 else "baseline"


def _notes(ranking: Ranking) -> list[str]:
    seeds = sorted({len(arm.runs) for arm in ranking.arms})
    over = f"{seeds[0]} to {seeds[-1]}" if seeds[1:] else seeds[0]
    better = "lower" if ranking.sign > 0 else "higher"
    ranked = f"Ranked on validation data; {better} is better."
    notes = [f"Mean ± 95% interval over {over} seeds. {ranked}"]
    if seeds == [1]:
        notes = [f"{ranked} One seed gives no error bars."]
    if ranking.score.startswith("last_step_"):
        notes += ["All are compared at the last step, the only one that the single strategy gives."]
    return notes + ranking.remarks


def _divergence(arm: ArmRuns) -> str:
    total = len(arm.diverged) + len(arm.runs)
    return f"diverged in {len(arm.diverged)} of {total} seeds" if arm.diverged else ""
