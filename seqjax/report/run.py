"""The table and the learning curves of one run, from the files that every task writes."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqjax.report.plots import Chart, Figure, Line
from seqjax.report.tables import ResultTable, decimals_for, number


def read_history(folder: Path) -> dict[str, list[float]]:
    """history.csv by column. Empty for a model that is not trained in epochs."""
    if not (folder / "history.csv").exists():
        return {}
    header, *rows = csv.reader((folder / "history.csv").read_text(encoding="utf-8").splitlines())
    return {name: [float(row[index]) for row in rows] for index, name in enumerate(header)}


def sign_of(score: str, metrics: dict[str, Any]) -> int:
    """A score times its sign is a cost: lower is better."""
    return -1 if score in metrics["higher_is_better"] else 1


def score_table(model: str, metrics: dict[str, Any], shown: Sequence[str]) -> ResultTable:
    """The model beside its baselines. The verdict rests on validation data."""
    name = metrics["ranked_by"][0].removeprefix("last_step_")
    model = metrics.get("label") or model
    valid = {model: metrics["valid"]} | {
        b: s for b, s in metrics["valid_baselines"].items() if b != model
    }
    test = metrics["baselines"] | {model: metrics["test"]}
    columns = [(f"valid {name}", valid, name)]
    columns += [
        (f"test {s}", test, s)
        for s in dict.fromkeys([name, *(shown or test[model])])
        if s in test[model]
    ]
    rows = [
        [
            label,
            *(number(part[label].get(s), decimals_for(part[model][s])) for _, part, s in columns),
        ]
        for label in valid
    ]
    best = min(valid, key=lambda label: sign_of(name, metrics) * (valid[label][name] or 0))
    verdict = f"{model} is the best of these on validation data."
    if equal := [b for b in valid if b != model and valid[b][name] == valid[model][name]]:
        verdict = f"{model} ties with {equal[0]} on validation data."
    if best != model:
        verdict = f"{best} beats {model} on validation data."
        if metrics["baselines_are_models"]:
            verdict += f" To use it, give --model={best}."
    notes = [*metrics["remarks"], *[verdict] * (len(valid) > 1)]
    return ResultTable(["model", *(heading for heading, _, _ in columns)], rows, notes=notes)


def learning_curves(history: dict[str, list[float]], best_epoch: int) -> Figure:
    names = ["train_loss", *[name for name in history if name.startswith("valid_")][:1]]
    charts = [
        Chart([Line(name, history["epoch"], history[name])], "epoch", name.replace("_", " ", 1))
        for name in names
        if name in history
    ]
    return Figure("Learning curves", charts, f"The weights of epoch {best_epoch} were kept.")
