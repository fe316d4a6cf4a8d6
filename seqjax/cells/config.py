"""Names of cells, known without importing JAX."""

from collections.abc import Sequence

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.user_code import is_user_code

BUILT_IN = ("rnn", "rnn_relu", "lstm", "gru", "gru_cho", "gru_simple")


def is_cell(model: str) -> bool:
    """A user's own network counts as one, since it takes a cell's place."""
    return model in BUILT_IN or is_user_code(model)


def require_model(model: str, models: Sequence[str]) -> None:
    if model not in models and not is_cell(model):
        raise UserError(
            f"--model={model}: choose one of {listing(models)}, or FILE.py:NAME."
            f"{suggestion(model, models)}"
        )
