"""How much of the last state's gradient reaches an input some steps back, before training."""

import jax
import numpy as np
from figure import save

from seqjax import find_cell
from seqjax.cells.config import CLASSIC
from seqjax.report.plots import Chart, Line
from seqjax.scan import scan

BATCH, STEPS, FEATURES, HIDDEN = 64, 61, 8, 64


def gradient_norms(name: str) -> np.ndarray:
    """By distance from the last step, as a share of the norm at distance 0."""
    rng, cell = np.random.default_rng(0), find_cell(name)
    weights = cell.initial_weights(FEATURES, HIDDEN, rng)
    xs = rng.standard_normal((BATCH, STEPS, FEATURES), np.float32)
    gradient = jax.grad(lambda xs: scan(cell, weights, xs)[0][:, -1].sum())(xs)
    norms = np.linalg.norm(np.asarray(gradient, np.float64), axis=-1).mean(axis=0)[::-1]
    return norms / norms[0]


if __name__ == "__main__":
    lines = [Line(name, np.arange(STEPS), gradient_norms(name)) for name in CLASSIC]
    for line in lines:
        print(f"{line.label:11} 10 steps back {line.y[10]:.0e}   60 steps back {line.y[60]:.0e}")
    save(__file__, Chart(lines, "steps back", "relative gradient norm", log_y=True))
