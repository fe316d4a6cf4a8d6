"""The plots of a comparison."""

import numpy as np

from seqjax.ablation.ranking import ArmRuns, Ranking
from seqjax.ablation.statistics import estimate
from seqjax.report.plots import Chart, Figure, Line
from seqjax.report.run import read_history

# More lines than this cannot be told apart, so curves are drawn for the best arms.
_MOST_LINES = 8


def figures(ranking: Ranking) -> list[Figure]:
    return [_effects(ranking), _error_by_step(ranking), _learning_curves(ranking)]


def _effects(ranking: Ranking) -> Figure:
    """For each flag, the score at each value, averaged over arms that are alike in the rest."""
    charts = []
    for flag in dict.fromkeys(flag for arm in ranking.arms for flag in arm.labels):
        families: dict[tuple, dict[str, ArmRuns]] = {}
        for arm in ranking.arms:
            rest = tuple(item for item in arm.labels.items() if item[0] != flag)
            families.setdefault(rest, {})[arm.labels.get(flag, "base")] = arm
        widest = max(families.values(), key=len)
        values = sorted(widest, key=_in_order)
        whole = [family for family in families.values() if family.keys() >= set(values)]
        if len(values) < 2:
            continue
        lines = []
        for shift, part in ((-0.08, "valid"), (0.08, "test")):
            scores = [[family[v].scores(part, ranking.score) for family in whole] for v in values]
            by_seed = [np.mean(list(zip(*arms, strict=False)), axis=1).tolist() for arms in scores]
            mean, margin = np.transpose([estimate(seeds) for seeds in by_seed])
            lines.append(
                Line(part, np.arange(len(values)) + shift, mean, (mean - margin, mean + margin))
            )
        charts.append(Chart(lines, flag, ranking.score, categories=values))
    caption = "Averaged over the other flags, with 95% intervals over seeds."
    return Figure("The effect of each flag", charts, caption)


def _error_by_step(ranking: Ranking) -> Figure:
    name = ranking.score.removeprefix("last_step_")
    if f"{name}_by_step" not in ranking.arms[0].runs[0].metrics["test"]:
        return Figure("", [])
    curves = {
        arm.name: np.array(arm.scores("test", f"{name}_by_step"), float).mean(axis=0)
        for arm in _leaders(ranking)
    }
    curves |= {
        b: np.array(parts["test"][f"{name}_by_step"], float)
        for b, parts in ranking.baselines.items()
    }
    horizon = ranking.arms[0].runs[0].record["settings"]["horizon"]
    lines = [
        Line(
            label,
            np.arange(horizon - len(curve), horizon) + 1,
            curve,
            muted=label in ranking.baselines,
        )
        for label, curve in curves.items()
    ]
    # The naive baselines are often so far off that the arms would be one line beside them.
    best = min(ranking.baselines, key=lambda b: ranking.baselines[b]["valid"][ranking.score])
    near = [line for line in lines if not line.muted or line.label == best]
    return Figure(
        "Test error by step", [Chart(near, "steps ahead", f"test {name}")], "Means over seeds."
    )


def _learning_curves(ranking: Ranking) -> Figure:
    histories = {
        arm.name: [read_history(run.path) for run in arm.runs] for arm in _leaders(ranking)
    }
    histories = {name: runs for name, runs in histories.items() if all(runs)}
    charts = []
    for column in ("train_loss", "valid_" + ranking.score.removeprefix("last_step_")):
        lines = []
        for name, runs in histories.items():
            if column not in runs[0]:
                continue
            values = np.array(list(zip(*(run[column] for run in runs), strict=False)))
            band = values.min(axis=1), values.max(axis=1)
            lines.append(Line(name, np.arange(len(values)) + 1, values.mean(axis=1), band))
        charts += [Chart(lines, "epoch", column.replace("_", " ", 1))] * bool(lines)
    caption = "Mean and range over seeds. Each arm's loss is on what it learns."
    return Figure("Learning curves", charts, caption)


def _leaders(ranking: Ranking) -> list[ArmRuns]:
    """The best arms, among them the best of every strategy."""
    each = {arm.runs[0].record["settings"].get("strategy"): arm for arm in reversed(ranking.arms)}
    names = list(dict.fromkeys(arm.name for arm in [*each.values(), *ranking.arms]))[:_MOST_LINES]
    return [arm for arm in ranking.arms if arm.name in names]


def _in_order(value: str) -> tuple[float, str]:
    try:
        return float(value), value
    except ValueError:
        return -np.inf, value
