"""The plots of a comparison."""

from collections.abc import Sequence

import numpy as np

from seqjax.ablation.arms import ArmRuns
from seqjax.ablation.ranking import Ranking
from seqjax.ablation.statistics import estimate
from seqjax.ablation.tuning import Search
from seqjax.report.plots import Chart, Figure, Line
from seqjax.report.run import read_history

# More lines than this cannot be told apart, so curves are drawn for the best arms.
_MOST_LINES = 8


def figures(ranking: Ranking) -> list[Figure]:
    return [draw(ranking) for draw in (_effects, _against_time, _error_by_step, _learning_curves)]


def tuning_figure(searches: Sequence[Search]) -> Figure:
    charts = []
    for flag, space in {f: s for search in searches for f, s in search.spaces.items()}.items():
        lines, stopped = [], list[tuple]()
        for search in (search for search in searches if flag in search.spaces):
            points = [
                (space.choices.index(t.values[flag]) if space.choices else t.values[flag], t.score)
                for t in search.trials
            ]
            states = [trial.state for trial in search.trials]
            ended = [point for point, state in zip(points, states, strict=True) if state == "ok"]
            stopped += [p for p, state in zip(points, states, strict=True) if state == "pruned"]
            x, y = np.reshape(ended, (-1, 2)).T
            lines.append(Line(search.arm.name, x, y, points=True))
        if stopped:
            x, y = np.transpose(stopped)
            lines.append(Line("stopped early", x, y, muted=True, points=True))
        score = f"valid {searches[0].score}"
        charts.append(Chart(lines, flag, score, log_x=space.log, categories=space.choices))
    return Figure("Tuning", charts, "A point for each trial, but for those that diverged.")


def _against_time(ranking: Ranking) -> Figure:
    """The bars are those of the gaps, since the data's luck moves all arms alike."""
    lines = []
    for arm, standing in list(zip(ranking.arms, ranking.standings, strict=True))[: 2 * _MOST_LINES]:
        mean, margin = standing.valid.mean, standing.valid_gap.margin * (arm is not ranking.arms[0])
        lines.append(Line(arm.name, [arm.seconds], [mean], ([mean - margin], [mean + margin])))
    chart = Chart(lines, "seconds a run", f"valid {ranking.score}")
    caption = "A bar is the 95% interval of an arm's gap to the best."
    return Figure("Score against training time", [chart] * (len(lines) > 1), caption)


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
        for shift, part, score in (
            (-0.08, "valid", ranking.score),
            (0.08, "test", ranking.test_score),
        ):
            scores = [[family[v].scores(part, score) for family in whole] for v in values]
            by_seed = [np.mean(list(zip(*arms, strict=False)), axis=1).tolist() for arms in scores]
            mean, margin = np.transpose([estimate(seeds)[:2] for seeds in by_seed])
            lines.append(
                Line(part, np.arange(len(values)) + shift, mean, (mean - margin, mean + margin))
            )
        charts.append(Chart(lines, flag, ranking.score, categories=values))
    caption = "Averaged over the other flags, with 95% intervals over seeds alone."
    return Figure("The effect of each flag", charts, caption)


def _error_by_step(ranking: Ranking) -> Figure:
    name = ranking.score.removeprefix("last_step_")
    if f"{name}_by_step" not in ranking.arms[0].runs[0].metrics["test"]:
        return Figure("", [])
    curves = {arm.name: arm.scores("test", f"{name}_by_step").mean(0) for arm in _leaders(ranking)}
    # The naive baselines are often so far off that the arms would be one line beside them.
    best = min(ranking.baselines, key=lambda b: ranking.baselines[b][1].valid.mean)
    curves[f"{best} (baseline)"] = ranking.baselines[best][0].scores(
        "test", f"{name}_by_step", best
    )[0]
    horizon = ranking.arms[0].runs[0].record["settings"]["horizon"]
    lines = [
        Line(
            label,
            np.arange(horizon - len(curve), horizon) + 1,
            curve,
            muted=label == f"{best} (baseline)",
        )
        for label, curve in curves.items()
    ]
    return Figure(
        "Test error by step", [Chart(lines, "steps ahead", f"test {name}")], "Means over seeds."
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
