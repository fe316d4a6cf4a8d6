"""Settings of the language model, and of sampling from it."""

from seqjax.base.settings import Settings, setting
from seqjax.cells.config import BUILT_IN, require_model
from seqjax.data.config import SplitConfig
from seqjax.layers.config import NetworkConfig
from seqjax.text.config import WritingConfig
from seqjax.training.config import OptimizerConfig, RunConfig

MODELS = (*BUILT_IN, "window")


class LanguageConfig(Settings):
    title = "Language model"

    text: tuple[str, ...] = setting((), "For a table, the column of the texts.")
    embedding: int = setting(64, "Width of the embedding.", at_least=1, at_most=16_384)
    tied: bool = setting(False, "Score the next token with the embedding itself.")
    max_length: int = setting(
        64,
        "Tokens in a chunk. The state passes to the next, the gradient does not.",
        at_least=1,
        at_most=10_000,
    )


class LmConfig(
    OptimizerConfig, NetworkConfig, LanguageConfig, WritingConfig, SplitConfig, RunConfig
):
    metrics = {"loss": "lower"}

    data: str = setting("", "Text files between commas, a folder, a table, or shakespeare.")
    model: str = setting("lstm", f"{', '.join(MODELS)}, or your own as FILE.py:NAME.")
    tokenizer: str = "characters"
    optimizer: str = "muon"
    hidden: int = 256
    dropout: float = 0.1

    def check(self) -> None:
        super().check()
        require_model(self.model, MODELS)

    def unused(self) -> dict[str, str]:
        unused = {"bidirectional": "a language model", "split_seed": "a split by position"}
        return super().unused() | unused


class SamplingConfig(Settings):
    title = "Writing with a language model"

    prompt: str = setting("", "The text to continue. --data has a prompt on each line.")
    length: int = setting(200, "Tokens to write.", at_least=1, at_most=1_000_000)
    temperature: float = setting(0.8, "Lower is safer. 0 takes the likeliest token.", at_least=0)
    top_k: int = setting(
        0, "Draw among so many likeliest tokens. 0 is all.", at_least=0, below=2**31
    )
    top_p: float = setting(
        0.0, "Draw among the likeliest that make up this share.", at_least=0, at_most=1
    )
    seed: int = setting(0, "Seed of the draws.", at_least=0, below=2**31)
