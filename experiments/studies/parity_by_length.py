"""Accuracy by length, from the folder of the ablation in tasks/parity.flags."""

import sys
from pathlib import Path

import numpy as np
from figure import save

import seqjax
from seqjax.report.plots import Chart, Line

TASK = f"{Path(__file__).parents[1]}/tasks/parity.py:task"
LENGTHS, STRINGS = np.array([4, 8, 16, 24, 32, 40, 64, 96, 128, 192, 256]), 256


def accuracies(run: Path) -> np.ndarray:
    mask = np.arange(LENGTHS[-1]) < LENGTHS.repeat(STRINGS)[:, None]
    bits = np.random.default_rng(1).integers(0, 2, mask.shape) * mask
    logits = seqjax.load(run, task=TASK).predict((np.eye(2, dtype=np.float32)[bits], mask))
    return (logits.argmax(1) == bits.sum(1) % 2).reshape(-1, STRINGS).mean(1)


if __name__ == "__main__":
    seqjax.use_all_cores()
    lines = []
    for arm in sorted(Path(sys.argv[1]).glob("*/")):
        seeds = [accuracies(run) for run in arm.glob("seed*")]
        lines.append(Line(arm.name.rpartition("-")[0], LENGTHS, np.median(seeds, axis=0)))
    save(__file__, Chart(lines, "bits (trained on up to 40)", "accuracy, median of the seeds"))
