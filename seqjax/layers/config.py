"""Settings of the networks."""

from seqjax.base.settings import Settings, setting
from seqjax.cells.config import CellConfig


class SizeConfig(Settings):
    title = "Size"

    parameters: int | None = setting(
        None, "Choose --hidden so that the network has this many, within 5%.", at_least=1
    )

    def unused(self) -> dict[str, str]:
        return super().unused() | ({"hidden": "--parameters"} if self.parameters else {})


class NetworkConfig(SizeConfig, CellConfig):
    title = "Network"

    hidden: int = setting(64, "Units in a layer.", at_least=1, at_most=16_384)
    layers: int = setting(1, "Layers in the stack.", at_least=1, at_most=64)
    bidirectional: bool = setting(False, "Read each sequence in both directions.")
    dropout: float = setting(
        0.0, "Dropout after every layer, the last included.", at_least=0, below=1
    )
    recurrent_dropout: float = setting(
        0.0,
        "Dropout on the state where it enters a step, one mask a sequence.",
        at_least=0,
        below=1,
    )
