"""From a name to a cell: a built-in one, or FILE.py:NAME."""

from seqjax.base import user_code
from seqjax.base.errors import UserError, listing
from seqjax.cells import classic
from seqjax.cells.cell import Cell
from seqjax.cells.config import BUILT_IN


def find_cell(name: str) -> Cell:
    if name in BUILT_IN:
        return getattr(classic, name)
    if not user_code.is_user_code(name):
        raise UserError(f"There is no cell {name}. Give {listing(BUILT_IN)} or FILE.py:NAME.")
    if not isinstance(found := user_code.load(name), Cell):
        raise UserError(f"{name} is no cell. Mark the function with @seqjax.cell.")
    return found
