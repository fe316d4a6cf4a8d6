"""Settings of the translation task."""

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, setting
from seqjax.cells.config import BUILT_IN, require_model
from seqjax.data.config import SplitConfig
from seqjax.layers.config import NetworkConfig
from seqjax.text.config import WritingConfig
from seqjax.training.config import OptimizerConfig, RunConfig


class SidesConfig(Settings):
    title = "Languages"

    source: str = setting("", "What to translate: a column, its number, or a suffix such as de.")
    target: str = setting("", "What to translate into. Without both, from the first to the second.")


class SearchConfig(Settings):
    title = "Searching for a translation"

    beam: int = setting(
        5, "Translations followed at a time. 1 is greedy.", at_least=1, at_most=1000
    )
    length_penalty: float = setting(
        1.0, "Log-probabilities are divided by the length to this power.", at_least=0, at_most=5
    )


class TranslatorConfig(Settings):
    title = "Encoder and decoder"

    embedding: int = setting(128, "Width of the embeddings.", at_least=1, at_most=16_384)
    attention: str = setting(
        "multiplicative", "The decoder's attention.", choices=("none", "additive", "multiplicative")
    )
    source_order: str = setting(
        "forward", "How the encoder is fed.", choices=("forward", "reversed", "twice")
    )
    max_length: int = setting(
        100,
        "Longer sentences are left out of training, and are translated in pieces.",
        at_least=2,
        at_most=2000,
    )
    label_smoothing: float = setting(
        0.1, "The share of each target spread out.", at_least=0, below=1
    )
    teacher_forcing: tuple[float, ...] = setting(
        (1.0,),
        "How often the decoder trains on the reference's last token, not its own. With two values, "
        "as in 1,0.5, it moves from one to the other over training.",
        at_least=0,
        at_most=1,
    )


class TranslateConfig(
    OptimizerConfig,
    SearchConfig,
    NetworkConfig,
    TranslatorConfig,
    WritingConfig,
    SplitConfig,
    SidesConfig,
    RunConfig,
):
    metrics = {"bleu": "higher", "chrf": "higher"}

    data: str = setting("", "A table of pairs, two aligned files as A,B, a folder, or multi30k.")
    model: str = setting("lstm", f"{', '.join(BUILT_IN)}, or your own as FILE.py:NAME.")
    tokenizer: str = "subwords"
    min_count: int = 1
    hidden: int = 192
    bidirectional: bool = True
    dropout: float = 0.2

    def check(self) -> None:
        super().check()
        require_model(self.model, BUILT_IN)
        if not 1 <= len(self.teacher_forcing) <= 2:
            raise UserError("--teacher_forcing takes one ratio, or two: the first and the last.")
