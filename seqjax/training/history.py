"""Shows training as it goes: a bar on a terminal, plain lines in a log, and history.csv."""

import csv
import io
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seqjax.base.files import write_text
from seqjax.base.terminal import SILENT, note

Row = dict[str, float]


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields `show(done, text)`, which does nothing unless standard error is a terminal."""
    if SILENT.get() or not sys.stderr.isatty():
        yield lambda done, text: None
        return
    from rich import console, progress

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, text, console=screen, transient=True) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


def epoch_line(row: Row, epochs: int) -> str:
    losses = [f"{name} {row[name]:.4g}" for name in row if name.startswith(("train_", "valid_"))]
    return "  ".join([f"epoch {row['epoch']}/{epochs}", *losses, f"{row['seconds']:.1f} s"])


def log_epoch(row: Row, epochs: int) -> None:
    # A long run of short epochs is thinned to about twenty lines; history.csv has them all.
    if not sys.stderr.isatty() and row["epoch"] % max(epochs // 20, 1) == 0:
        note(epoch_line(row, epochs))


def write_history(folder: Path, history: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(history[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: f"{value:.8g}" for name, value in row.items()} for row in history)
    write_text(folder / "history.csv", text.getvalue())


@contextmanager
def tensorboard(folder: Path, past: list[Row], wanted: bool) -> Iterator[Callable[[Row], None]]:
    """Yields `record(row)`. The events are written anew from `past`, so a resume repeats none."""
    if not wanted:
        yield lambda row: None
        return
    from tensorboardX import SummaryWriter

    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    with SummaryWriter(str(folder / "tensorboard"), flush_secs=5) as writer:

        def record(row: Row) -> None:
            for name in row.keys() - {"epoch"}:
                writer.add_scalar(name, row[name], int(row["epoch"]))

        for row in past:
            record(row)
        yield record
