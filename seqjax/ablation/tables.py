"""The table of a comparison, and its shorter form for a paper."""

import dataclasses
import math
from collections.abc import Sequence

from seqjax.ablation.arms import ArmRuns
from seqjax.ablation.ranking import Ranking, Standing
from seqjax.ablation.statistics import Estimate
from seqjax.base.errors import listing
from seqjax.base.settings import spell
from seqjax.report.tables import ResultTable, decimals_for, number


def tables(arms: Sequence[ArmRuns], rankings: Sequence[Ranking]) -> list[ResultTable]:
    lost = [[arm.name, _divergence(arm)] for arm in arms if not arm.seeds]
    if not rankings:
        return [ResultTable(["arm", "note"], lost)]
    made = [_table(r, lost * (r is rankings[-1])) for r in rankings]
    return _titled(made)


def for_a_paper(rankings: Sequence[Ranking]) -> list[ResultTable]:
    return _titled([_for_a_paper(ranking) for ranking in rankings])


def _titled(made: list[ResultTable]) -> list[ResultTable]:
    title = "Group {} of {} (each has its own examples or its own score)." * (len(made) > 1)
    return [dataclasses.replace(t, title=title.format(i, len(made))) for i, t in enumerate(made, 1)]


def _table(ranking: Ranking, lost: list[list[str]]) -> ResultTable:
    tuned = list(dict.fromkeys(flag for arm in ranking.arms for flag in arm.tuned))
    rows = []
    for arm, standing in zip(ranking.arms, ranking.standings, strict=True):
        values = [spell(arm.tuned.get(flag, "")) for flag in tuned]
        costs = [f"{arm.runs[0].metrics['parameters']:,}", f"{arm.seconds:.1f}"]
        remark = "best" if arm is ranking.arms[0] else _verdict(ranking, standing, "behind")
        rows.append(
            [arm.name, *values, *_cells(ranking, standing), *costs, _divergence(arm) or remark]
        )
    rows += [[name, *[""] * (len(tuned) + 6), remark] for name, remark in lost]
    for name, (_, standing) in ranking.baselines.items():
        verdict = _verdict(
            ranking, standing, "beats every arm" if standing.valid_gap.mean < 0 else "behind"
        )
        if math.isnan(standing.valid_gap.margin):
            verdict = "ahead of the best arm's one seed" * (standing.valid_gap.mean < 0)
        cells = _cells(ranking, standing)
        rows.append([name, *[""] * len(tuned), *cells, "", "", f"baseline, {verdict}".strip(", ")])
    header = ["arm", *tuned, *_headings(ranking), "parameters", "seconds", "note"]
    return ResultTable(header, rows, notes=[*_on_the_best(ranking), *_method(ranking)])


def _for_a_paper(ranking: Ranking) -> ResultTable:
    """Arms are named by their values alone, and a dagger stands for the note."""
    flags = list(dict.fromkeys(flag for arm in ranking.arms for flag in arm.labels))
    near, rows = ranking.could_be_best[1:], []
    for arm, standing in zip(ranking.arms, ranking.standings, strict=True):
        name = ", ".join(arm.labels.values()) if list(arm.labels) == flags else ""
        marks = "†" * (arm in near) + " (diverged)" * bool(arm.diverged)
        size = f"{arm.runs[0].metrics['parameters']:,}"
        rows.append([(name or arm.name) + marks, *_cells(ranking, standing), size])
    rows += [[name, *_cells(ranking, s), ""] for name, (_, s) in ranking.baselines.items()]
    header = [", ".join(flags) or "arm", *_headings(ranking), "parameters"]
    return ResultTable(header, rows, notes=_method(ranking) + ["†Could be the best."] * bool(near))


def _headings(ranking: Ranking) -> list[str]:
    return [f"valid {ranking.score}", "behind the best", f"test {ranking.test_score}", "test gap"]


def _cells(ranking: Ranking, standing: Standing) -> list[str]:
    decimals = decimals_for(ranking.standings[0].valid.mean)

    def shown(value: Estimate, plus: str = "") -> str:
        if plus and standing is ranking.standings[0]:
            return ""
        margin = f" ± {number(value.margin, decimals)}" * (value.margin > 0)
        mean = value.mean if decimals > 7 else round(value.mean, decimals) + 0.0  # Never -0.000.
        return plus * (mean >= 0) + number(mean, decimals) + margin

    return [shown(value, plus) for value, plus in zip(standing, ["", "+", "", "+"], strict=True)]


def _verdict(ranking: Ranking, standing: Standing, resolved: str) -> str:
    gap = standing.valid_gap
    if math.isnan(gap.margin):
        return "one seed"
    if not gap.excludes_zero:
        return f"not resolved, needs more {'data' if gap.needs_more_data else 'seeds'}"
    is_reversed = standing.test_gap.excludes_zero and standing.test_gap.mean * gap.mean < 0
    return resolved + ", but not on test data" * (is_reversed and ranking.test_examples > 1)


def _on_the_best(ranking: Ranking) -> list[str]:
    near = [arm.name for arm in ranking.could_be_best]
    if len(near) > 1 and all(len(arm.seeds) > 1 for arm in ranking.arms):
        return [f"Could be the best: {listing(near)}."]
    return []


def _method(ranking: Ranking) -> list[str]:
    seeds, first = sorted({len(arm.seeds) for arm in ranking.arms}), ranking.arms[0].seeds[0]
    over = f"{seeds[0]} to {seeds[-1]}" if seeds[1:] else seeds[0]
    folds = f" in {len(first)} folds" * (len(first) > 1)
    better = "lower" if ranking.sign > 0 else "higher"
    notes = [f"Ranked on validation data{folds}; {better} is better."]
    if seeds == [1]:
        notes += ["One seed cannot tell which is best, and gives no error bars."]
    elif ranking.examples > 1:
        examples = f"{ranking.examples:,} {first[0].metrics['examples_are']}"
        notes += [f"Mean ± 95% interval over {over} seeds and {examples}."]
        notes += ["Gaps are paired, and corrected for the number of comparisons."]
        if ranking.test_examples == 1:
            notes += ["The test part is too short, so its intervals cover only the seeds."]
    else:
        notes += [f"Mean ± 95% interval over {over} seeds. It leaves out the luck of the data."]
    if ranking.score.startswith("last_step_"):
        notes += ["All are compared at the last step, the only one that the single strategy gives."]
    return notes + ranking.remarks


def _divergence(arm: ArmRuns) -> str:
    total = len(arm.diverged) + len(arm.seeds)
    return f"diverged in {len(arm.diverged)} of {total} seeds" if arm.diverged else ""
