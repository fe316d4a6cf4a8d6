"""Settings of the networks."""

from seqjax.base.settings import setting
from seqjax.cells.config import CellConfig


class NetworkConfig(CellConfig):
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
