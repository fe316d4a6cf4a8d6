import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.report import example_scores

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture(scope="module")
def results(weather, tiny, tmp_path_factory):
    vary, out = {"learning_rate": [0.01, 0.0101, 1e-6]}, tmp_path_factory.mktemp("study")
    return seqjax.ablate("forecast", data=weather, vary=vary, seeds=2, workers=1, out=out, **tiny)


def test_the_table_marks_the_arms_that_could_be_the_best(results):
    text, near = str(results), results.frame.groupby("learning_rate").could_be_best.all()
    assert re.search(r"best\n.* not resolved, needs more (seeds|data)\n.*=1e-06 ", text)
    assert near["0.01"] and near["0.0101"] and "2 seeds and 5 blocks of time" in text
    run = results.arms[0].runs[0]
    blocks = example_scores.load(run.path, "test", "model", "mae")
    assert blocks.mean() == pytest.approx(run.metrics["test"]["mae"]) and blocks.std() > 0


def test_runs_without_scores_by_example_are_compared_by_seed(results):
    shutil.copytree(results.path, "older")
    next(Path("older").rglob(example_scores.FILE)).unlink()
    assert "leaves out the luck of the data" in str(seqjax.compare("older", out="page"))


def test_an_ablation_forecasts_with_the_mean_of_its_best_arm(results, weather, weather_csv, cli):
    shutil.copytree(results.path, "moved")
    each = [run.predict(weather).temp for run in results.rankings[0].arms[0].runs]
    status, _, notes = cli("predict", "moved", data=weather_csv, out="next.csv")
    assert status == 0 and "the mean of 2 seeds" in notes and "--refit" in notes
    assert pd.read_csv("next.csv").temp.tolist() == pytest.approx(np.mean(each, axis=0), rel=1e-5)
    assert "repeat its command" in cli("resume", "moved")[2]


def test_an_ablation_classifies_with_its_mean_probabilities(reviews):
    results = seqjax.ablate(
        "sentiment", data=reviews, epochs=1, seeds=2, folds=2, workers=1, out="s"
    )
    each = [folds[-1].predict(["a dull film"]).good[0] for folds in results.arms[0].seeds]
    assert seqjax.load("s").predict(["a dull film"]).good[0] == pytest.approx(
        np.mean(each), abs=1e-5
    )
    pool = sum(run.metrics["valid"]["examples"] for run in results.arms[0].seeds[0])
    assert f"{pool} texts" in str(results)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_table_fits_an_article(results, packages):
    table = (results.path / "results.tex").read_text()
    assert r"\label{tab:study" in table and r"\textbf{0.01" in table
    if "graphicx" in packages:
        table = table.replace("last\\_value", "a name that is far too long " * 3)
    opening = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    Path("paper.tex").write_text(opening + table + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, capture_output=True, text=True).stdout
    assert "Output written" in log and "Overfull" not in log, log


def test_a_default_that_follows_a_varied_flag_is_named(weather, capsys):
    flags = {"data": weather, "target": "temp", "model": "ridge", "seeds": 1, "workers": 1}
    seqjax.ablate("forecast", vary={"future": ["", "wind"]}, **flags)
    assert "also differ in features" in capsys.readouterr().err
