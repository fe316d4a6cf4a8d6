"""Do an ablation's intervals mean what they say? Two trials in which the truth is known."""

import tempfile

import numpy as np
import pandas as pd
from scipy import signal

import seqjax
from seqjax.ablation.arms import ArmRuns
from seqjax.ablation.ranking import rank
from seqjax.ablation.statistics import difference
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.problem import prepare, read
from seqjax.tasks.forecast.scoring.baselines import last_value, seasonal_naive
from seqjax.tasks.forecast.scoring.examples import examples_of
from seqjax.tasks.forecast.scoring.scores import score, seasonal_errors

HORIZON, SEASON = 12, 24
# Series, their length, their autocorrelation, and the share of their variance that is common.
CASES = (1, 4000, 0.8, 0), (1, 4000, 0.97, 0), (40, 200, 0.8, 0), (10, 2000, 0.8, 0.7)


def false_alarms(runs: list[seqjax.Run], repeats: int) -> float:
    """The share of tables that mark an arm as behind, if 10 arms draw 3 each of these seeds."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(repeats):
        draws = rng.permutation(len(runs))[:30].reshape(10, 3)
        arms = [ArmRuns.of(str(draw), {}, [runs[i] for i in draw]) for draw in draws]
        alarms += len(rank(arms)[0].could_be_best) < 10
    return alarms / repeats


def coverage(series: int, length: int, memory: float, common: float, repeats: int) -> float:
    """How often the interval holds the true gap in MAE between two naive forecasts of AR(1)."""
    rng, held = np.random.default_rng(0), 0
    errors = 2 * np.sqrt((1 - memory ** np.arange(1, SEASON + 1)) / np.pi)
    truth = errors[-1] - errors[:HORIZON].mean()
    config = ForecastConfig(
        model="last_value", series="id", target="y", horizon=HORIZON, season=SEASON, metric="mae"
    ).replaced({"long_season": 0, "padding": False})
    for _ in range(repeats):
        shocks = rng.normal(size=(series + 1, length + 300))
        shocks = shocks[1:] * (1 - common) ** 0.5 + shocks[0] * common**0.5
        values = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], shocks)[:, 300:]
        frame = pd.DataFrame({"id": np.arange(series).repeat(length), "y": values.ravel()})
        problem = prepare(config, read(config, frame))
        data, origins, bounds = problem.dataset, problem.origins["valid"], problem.bounds
        (examples,) = examples_of(data, [origins], bounds[1:3])
        given = data, origins, seasonal_errors(data, bounds[1]), None, ["mae"], examples
        found = [score(model, *given).by_example["mae"] for model in (seasonal_naive, last_value)]
        gap = difference(*(np.stack([scores, scores]) for scores in found))
        held += abs(gap.mean - truth) <= gap.margin
    return held / repeats


if __name__ == "__main__":
    seqjax.use_all_cores()
    with tempfile.TemporaryDirectory() as out:
        small = {"hidden": 16, "lookback": 48, "epochs": 2, "steps_per_epoch": 100}
        results = seqjax.ablate("forecast", seeds=60, out=out, **small)
        print(f"Some arm is behind in {false_alarms(results.arms[0].runs, 400):.1%} of 400 tables.")
    print(
        "| series | steps | autocorrelation | common variance | coverage |",
        "|--:" * 5 + "|",
        sep="\n",
    )
    for case in CASES:
        print("|", " | ".join(map(str, case)), f"| {coverage(*case, repeats=400):.1%} |")
