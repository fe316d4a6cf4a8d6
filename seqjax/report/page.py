"""report.html: one file, with its plots inside."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jinja2

from seqjax.base.files import write_text
from seqjax.report.plots import Figure, svg
from seqjax.report.tables import ResultTable


def write_page(
    path: Path,
    title: str,
    notes: Sequence[str],
    shown: Sequence[ResultTable | Figure],
    command: str,
) -> None:
    tables = [item for item in shown if isinstance(item, ResultTable) and item.rows]
    drawn = [(item, svg(item.charts)) for item in shown if isinstance(item, Figure) and item.charts]
    page = _template().render(
        title=title, notes=notes, tables=tables, figures=drawn, command=command
    )
    write_text(path, page)


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("seqjax.report", "")
    return jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")


def is_own_page(path: Path) -> bool:
    return path.is_file() and b"<title>seqjax " in path.read_bytes()
