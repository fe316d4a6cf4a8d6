"""Ranks arms on validation scores, but only those that were scored on the same examples."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqjax.ablation.statistics import Estimate, difference, estimate
from seqjax.direction import sign_of
from seqjax.report.tables import Table, decimals_for, number
from seqjax.runs import Run


@dataclasses.dataclass(frozen=True)
class Outcome:
    """An arm's finished runs, and the seeds whose loss diverged."""

    name: str
    labels: dict[str, str]
    runs: list[Run]
    diverged: list[int] = dataclasses.field(default_factory=list)

    def scores(self, part: str, name: str) -> list[Any]:
        found = [run.metrics[part][name] for run in self.runs]
        return [math.nan if value is None else value for value in found]


@dataclasses.dataclass(frozen=True)
class Ranking:
    score: str
    # Best first. An arm with a diverged seed follows the sound ones: its mean hides that seed.
    arms: list[Outcome]
    # Each baseline's metrics, from the arm in which it did best on validation data.
    baselines: dict[str, dict[str, Any]]


def rank(outcomes: Sequence[Outcome]) -> list[Ranking]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.runs:
            groups.setdefault(outcome.runs[0].metrics["scored_on"], []).append(outcome)
    return [_ranked(arms) for arms in groups.values()]


def _ranked(arms: list[Outcome]) -> Ranking:
    firsts = [arm.runs[0].metrics for arm in arms]
    score = next(
        name for name in firsts[0]["ranked_by"] if all(name in m["ranked_by"] for m in firsts)
    )
    sign = sign_of(score)
    arms = sorted(arms, key=lambda a: (bool(a.diverged), sign * np.mean(a.scores("valid", score))))
    baselines = {}
    for name in firsts[0]["baselines"]:
        best = min(firsts, key=lambda metrics: sign * metrics["valid_baselines"][name][score])
        baselines[name] = {"valid": best["valid_baselines"][name], "test": best["baselines"][name]}
    return Ranking(score, arms, baselines)


def tables(outcomes: Sequence[Outcome]) -> list[Table]:
    rankings = rank(outcomes)
    lost = [[arm.name, *[""] * 5, _divergence(arm)] for arm in outcomes if not arm.runs]
    if not rankings:
        return [Table(["arm", "note"], [[row[0], row[-1]] for row in lost])]
    made = []
    for index, ranking in enumerate(rankings, 1):
        title = f"Group {index} of {len(rankings)} (each is scored on its own examples)"
        made.append(_table(ranking, title * (len(rankings) > 1), lost * (index == len(rankings))))
    return made


def _table(ranking: Ranking, title: str, lost: list[list[str]]) -> Table:
    score, best = ranking.score, ranking.arms[0].scores("valid", ranking.score)
    decimals, sign = decimals_for(float(np.mean(best))), sign_of(score)

    def shown(value: Estimate, plus: str = "") -> str:
        margin = "" if math.isnan(value.margin) else f" ± {number(value.margin, decimals)}"
        return plus * (value.mean >= 0) + number(value.mean, decimals) + margin

    rows = []
    for arm in ranking.arms:
        valid, is_best = arm.scores("valid", score), arm is ranking.arms[0]
        gap = difference(valid, best) if sign > 0 else difference(best, valid)
        remark = "best" if is_best else "" if gap.excludes_zero else "within noise"
        remark = "one seed" if math.isnan(gap.margin) and not is_best else remark
        # The median, since one seed also pays for compiling.
        seconds = np.median([run.metrics["seconds"] for run in arm.runs])
        scores = [
            shown(estimate(valid)),
            "" if is_best else shown(gap, "+"),
            shown(estimate(arm.scores("test", score))),
        ]
        costs = [f"{arm.runs[0].metrics['parameters']:,}", f"{seconds:.1f}"]
        rows.append([arm.name, *scores, *costs, _divergence(arm) or remark])
    rows += lost
    for name, parts in ranking.baselines.items():
        valid_score, gap = (
            parts["valid"][score],
            estimate([sign * (parts["valid"][score] - value) for value in best]),
        )
        remark = "baseline" + (
            ", within noise"
            if abs(gap.mean) <= gap.margin
            else ", beats every arm" * (gap.mean < 0)
        )
        scores = [
            number(valid_score, decimals),
            shown(gap, "+"),
            number(parts["test"][score], decimals),
        ]
        rows.append([name, *scores, "", "", remark])

    seeds = sorted({len(arm.runs) for arm in ranking.arms})
    over = f"{seeds[0]} to {seeds[-1]}" if seeds[1:] else seeds[0]
    ranked = f"Ranked on validation data; {'lower' if sign > 0 else 'higher'} is better."
    notes = [f"Mean ± 95% interval over {over} seeds. {ranked}"]
    if seeds == [1]:
        notes = [f"{ranked} One seed gives no error bars."]
    if score.startswith("last_step_"):
        notes.append(
            "All are compared at the last step, the only one that the single strategy gives."
        )
    header = [
        "arm",
        f"valid {score}",
        "behind the best",
        f"test {score}",
        "parameters",
        "seconds",
        "note",
    ]
    return Table(header, rows, title, notes)


def _divergence(arm: Outcome) -> str:
    total = len(arm.diverged) + len(arm.runs)
    return f"diverged in {len(arm.diverged)} of {total} seeds" if arm.diverged else ""
