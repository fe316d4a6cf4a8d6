"""Ranks arms on validation scores, but only those that were scored on the same examples."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqjax.ablation.arms import ArmRuns
from seqjax.ablation.statistics import Estimate, Scores, difference, estimate
from seqjax.report.example_scores import OWN
from seqjax.report.run import sign_of


class Standing(NamedTuple):
    """An arm's or a baseline's scores, and how far each is behind the best arm's."""

    valid: Estimate
    valid_gap: Estimate
    test: Estimate
    test_gap: Estimate


@dataclasses.dataclass(frozen=True)
class Ranking:
    score: str
    # Where validation is half of the test file, only the other half had no say in the ranking.
    test_score: str
    # -1 if higher is better.
    sign: int
    # Best first. An arm with a diverged seed follows the sound ones: its mean hides that seed.
    arms: list[ArmRuns]
    standings: list[Standing]
    # Each from the arm in which it did best on validation data.
    baselines: dict[str, tuple[ArmRuns, Standing]]
    # How many examples the intervals rest on. With one, they cover only the seeds.
    examples: int
    test_examples: int

    @property
    def could_be_best(self) -> list[ArmRuns]:
        others = zip(self.arms[1:], self.standings[1:], strict=True)
        near = [arm for arm, s in others if not (arm.diverged or s.valid_gap.excludes_zero)]
        return [self.arms[0], *near]

    @property
    def remarks(self) -> list[str]:
        """What every run says of its own scores."""
        first, *others = (run.metrics["remarks"] for arm in self.arms for run in arm.runs)
        return [remark for remark in first if all(remark in other for other in others)]


def rank(arms: Sequence[ArmRuns]) -> list[Ranking]:
    groups: dict[tuple, list[ArmRuns]] = {}
    for arm in arms:
        if arm.seeds:
            key = ((run.metrics["scored_on"], run.metrics["ranked_by"][-1]) for run in arm.seeds[0])
            groups.setdefault(tuple(key), []).append(arm)
    return [_ranked(group) for group in groups.values()]


def _ranked(arms: list[ArmRuns]) -> Ranking:
    every = [run.metrics for arm in arms for run in arm.runs]
    first = every[0]["ranked_by"]
    score = next((name for name in first if all(name in m["ranked_by"] for m in every)), first[0])
    test_score = next(n for n in (f"{score}_other_half", score) if n in every[0]["test"])
    sign = sign_of(score, every[0])

    def cost(arm: ArmRuns, model: str = OWN) -> float:
        return sign * arm.scores("valid", score, model).mean()

    arms = sorted(arms, key=lambda arm: (bool(arm.diverged), cost(arm)))
    names = [n for n in every[0]["baselines"] if all(n in m["baselines"] for m in every)]
    homes = [arms[np.argmin([cost(arm, name) for arm in arms])] for name in names]
    rows = [*((arm, OWN) for arm in arms), *zip(homes, names, strict=True)]
    valid, test = _scores(rows, "valid", score), _scores(rows, "test", test_score)

    def standing(row: int) -> Standing:
        # The best was picked after a look at the scores, so every pair of arms counts.
        among = len(arms) + (row >= len(arms))
        gaps = [difference(sign * part[row], sign * part[0], among) for part in (valid, test)]
        return Standing(estimate(valid[row]), gaps[0], estimate(test[row]), gaps[1])

    standings = list(map(standing, range(len(rows))))
    baselines = dict(zip(names, zip(homes, standings[len(arms) :], strict=True), strict=True))
    sizes = valid[0].shape[1], test[0].shape[1]
    return Ranking(score, test_score, sign, arms, standings[: len(arms)], baselines, *sizes)


def _scores(rows: list[tuple[ArmRuns, str]], part: str, name: str) -> list[Scores]:
    """Unless all have scores by example, the whole part is taken as one example."""
    stored = [arm.by_example(part, name, model) for arm, model in rows]
    found = [scores for scores in stored if scores is not None]
    if len(found) < len(rows) or len({scores.shape[1] for scores in found}) > 1:
        found = [arm.scores(part, name, model)[:, None] for arm, model in rows]
    # A baseline draws nothing by chance, so one run of it is as good as several.
    return [s if model == OWN else s[[0, 0]] for s, (_, model) in zip(found, rows, strict=True)]
