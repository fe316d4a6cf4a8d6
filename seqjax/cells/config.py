"""Names of cells, known without importing JAX."""

from collections.abc import Sequence

from seqjax.errors import UserError, listing, suggestion

BUILT_IN = ("rnn", "rnn_relu", "lstm", "gru", "gru_cho", "gru_simple")


def is_own_cell(model: str) -> bool:
    """Whether `model` names a cell in a user's file, as FILE.py:NAME."""
    return model.rpartition(":")[0].endswith(".py")


def is_cell(model: str) -> bool:
    return model in BUILT_IN or is_own_cell(model)


def require_model(model: str, models: Sequence[str]) -> None:
    if model not in models and not is_cell(model):
        raise UserError(
            f"--model={model}: choose one of {listing(models)}, or FILE.py:NAME."
            f"{suggestion(model, models)}"
        )
