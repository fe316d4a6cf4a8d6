"""The built-in cells' names and settings, known without importing JAX."""

from collections.abc import Sequence

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.settings import Settings, setting
from seqjax.base.user_code import is_user_code

CLASSIC = ("rnn", "rnn_relu", "lstm", "gru", "gru_cho", "gru_simple")
# Each cell's module, and the settings that only some models read.
CELLS = dict.fromkeys(CLASSIC, ("classic", "recurrent_dropout")) | {
    "lstm_ln": ("lstms", "recurrent_dropout"),
    "slstm": ("lstms", "recurrent_dropout heads"),
    "mingru": ("diagonal", ""),
    "lru": ("diagonal", ""),
    "rglru": ("diagonal", "heads"),
    "mlstm": ("matrix", "heads"),
    "mamba2": ("matrix", "heads state_size"),
    "deltanet": ("matrix", "heads negative_eigenvalues"),
}
BUILT_IN = (*CELLS, "transformer")
_OPTIONS = ("heads", "state_size", "negative_eigenvalues")


class CellConfig(Settings):
    title = "Cell and block"

    block: str | None = setting(
        None,
        "plain stacks the cells. residual gives each a norm, a short convolution and an MLP. By "
        "default, the one that suits the cell.",
        choices=("plain", "residual"),
    )
    heads: int = setting(4, "Heads of a cell that has them, or of a transformer.", at_least=1)
    state_size: int = setting(64, "mamba2: rows of a head's memory.", at_least=1, at_most=4096)
    negative_eigenvalues: bool = setting(False, "deltanet: let a step reflect its memory.")

    def check(self) -> None:
        super().check()
        model, hidden = vars(self).get("model", ""), vars(self).get("hidden") or 0
        is_chosen = vars(self).get("parameters")
        if "heads" in _settings_of(model) and hidden % self.heads and not is_chosen:
            raise UserError(f"--hidden={hidden} must be a multiple of --heads={self.heads}.")
        if model == "transformer" and self.block == "plain":
            raise UserError("--model=transformer needs --block=residual.")

    def unused(self) -> dict[str, str]:
        model = vars(self).get("model", "")
        # Whether a user's cell can have recurrent dropout shows only when it is traced.
        names = _OPTIONS if is_user_code(model) else (*_OPTIONS, "recurrent_dropout")
        foreign = [name for name in names if name not in _settings_of(model)]
        foreign += [] if is_cell(model) else ["block"]
        return super().unused() | dict.fromkeys(foreign, f"--model={model}")


def _settings_of(model: str) -> list[str]:
    return ["heads"] if model == "transformer" else CELLS.get(model, ("", ""))[1].split()


def is_cell(model: str) -> bool:
    """A transformer or a user's own network counts as one, since it takes a cell's place."""
    return model in BUILT_IN or is_user_code(model)


def require_model(model: str, models: Sequence[str]) -> None:
    if model not in models and not is_cell(model):
        raise UserError(
            f"--model={model}: choose one of {listing(models, 30)}, or FILE.py:NAME."
            f"{suggestion(model, models)}"
        )
