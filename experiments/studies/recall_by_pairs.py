"""Accuracy by the number of pairs, from the folder of the ablation in tasks/recall.flags."""

import sys
from pathlib import Path

import pandas as pd
from figure import save

from seqjax.report.plots import Chart, Line

if __name__ == "__main__":
    runs = pd.read_csv(Path(sys.argv[1]) / "results.csv")
    means = runs.pivot_table("test_accuracy", "pairs", "model")
    lines = [Line(model, means.index, means[model]) for model in means]
    save(__file__, Chart(lines, "pairs", "test accuracy, mean of the seeds"))
