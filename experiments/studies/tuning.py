"""Tuning the learning rate, beside a grid of 12 rates. Each ends with 3 seeds of its choice."""

import tempfile
import time

import numpy as np

import seqjax
from seqjax.ablation.ranking import rank

RATES = [float(f"{rate:.2g}") for rate in np.geomspace(1e-4, 1e-1, 12)]


def compare(out: str, **settings: object) -> dict:
    """Both ablations, their seconds, and the gap between their winners."""
    ways = {
        "grid": {"vary": {"learning_rate": RATES}},
        "tuning": {"tune": {"learning_rate": "1e-4..1e-1"}},
    }
    found: dict = {}
    for name, way in ways.items():
        start = time.monotonic()
        found[name] = seqjax.ablate("forecast", out=f"{out}/{name}", **way, **settings)
        found[f"{name} seconds"] = time.monotonic() - start
    winners = [found[name].rankings[0].arms[0] for name in ways]
    return found | {"gap": rank(winners)[0].standings[1].valid_gap}


if __name__ == "__main__":
    seqjax.use_all_cores()
    with tempfile.TemporaryDirectory() as out:
        found = compare(out)
        for name in ("grid", "tuning"):
            print(found[name], f"{name}: {found[f'{name} seconds']:.0f} s", sep="\n")
        print(f"The winners are {found['gap'].mean:.4f} ± {found['gap'].margin:.4f} apart.")
        seeds, trials = found["grid"].frame.groupby("seed").seconds.sum(), found["tuning"].trials
        print(f"Training one seed of the grid takes {seeds.median():.0f} s,", end=" ")
        print(f"and the trials {trials.seconds.sum():.0f} s.")
