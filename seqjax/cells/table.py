"""From a name to a cell: a built-in one, or FILE.py:NAME."""

import importlib

from seqjax.base import user_code
from seqjax.base.errors import UserError, listing
from seqjax.cells.cell import Cell
from seqjax.cells.config import CELLS


def find_cell(name: str) -> Cell:
    if name in CELLS:
        return getattr(importlib.import_module(f"seqjax.cells.{CELLS[name][0]}"), name)
    if not user_code.is_user_code(name):
        raise UserError(f"There is no cell {name}. Give {listing(CELLS, 30)} or FILE.py:NAME.")
    if not isinstance(found := user_code.load(name), Cell):
        raise UserError(f"{name} is no cell. Make one with seqjax.Cell or @seqjax.cell.")
    return found
