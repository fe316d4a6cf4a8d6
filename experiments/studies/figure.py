"""Saves a study's charts beside its script."""

from pathlib import Path

from seqjax.report.plots import Chart, svg


def save(script: str, *charts: Chart) -> None:
    Path(script).with_suffix(".svg").write_text(svg(charts), encoding="utf-8")
