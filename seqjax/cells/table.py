"""From the value of --model to a cell: a built-in one, or FILE.py:NAME."""

import functools
import runpy
from pathlib import Path

from seqjax.cells import classic
from seqjax.cells.cell import Cell
from seqjax.cells.config import BUILT_IN, is_own_cell
from seqjax.errors import UserError, listing
from seqjax.files import digest


def find_cell(model: str) -> Cell:
    if model in BUILT_IN:
        return getattr(classic, model)
    if not is_own_cell(model):
        raise UserError(f"There is no cell {model}. Give {listing(BUILT_IN)} or FILE.py:NAME.")
    file, _, name = model.rpartition(":")
    cells = _cells_in(file, cell_fingerprint(model))
    if name not in cells:
        found = f"It has {listing(cells)}." if cells else "Mark the function with @seqjax.cell."
        raise UserError(f"{file} has no cell {name}. {found}")
    return cells[name]


def cell_fingerprint(model: str) -> str:
    """What makes two models the same: a built-in's name, or a cell's name and its file's hash."""
    if not is_own_cell(model):
        return model
    file, _, name = model.rpartition(":")
    if not Path(file).is_file():
        raise UserError(f"--model={model}: there is no file {file}.")
    return f"{name}@{digest(Path(file))}"


@functools.cache
def _cells_in(file: str, fingerprint: str) -> dict[str, Cell]:
    """Cached by content, so that an unchanged cell is the same object and compiles once."""
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise UserError(f"{file} failed to run: {type(error).__name__}: {error}") from error
    return {name: value for name, value in names.items() if isinstance(value, Cell)}
