"""Settings of the tagging task."""

from seqjax.base.settings import Settings, auto, setting
from seqjax.cells.config import BUILT_IN, require_model
from seqjax.data.config import SplitConfig
from seqjax.layers.config import NetworkConfig
from seqjax.training.config import OptimizerConfig, RunConfig


class TaggerConfig(Settings):
    title = "Tagger"

    text: str = setting("", "The column of the tokens, by name or number.")
    label: str = setting("", "The column of the tags, such as xpos or 3.")
    tag_names: tuple[str, ...] = setting(
        (), "For tags that are numbers, the name of each from 0 on."
    )
    segmenter: str = auto(
        "How predict cuts raw text; into words, or characters if the training tokens are.",
        choices=("words", "spaces", "characters"),
    )
    embedding: int = auto("Its width; 64, or that of --vectors.", at_least=1, at_most=16_384)
    vectors: str = setting("", "Start from these: a GloVe or word2vec file, or a word2vec run.")
    filters: int = setting(64, "Filters over a word's characters.", at_least=0, at_most=4096)
    word_dropout: float = setting(
        0.5, "How often training hides a word that it has only once.", at_least=0, below=1
    )
    character_dropout: float = setting(0.05, "The share of characters hidden.", at_least=0, below=1)
    crf: bool = setting(False, "Learn scores for which tag follows which.")
    max_length: int = setting(200, "Training cuts longer sentences.", at_least=2, at_most=10_000)


class TagConfig(OptimizerConfig, NetworkConfig, TaggerConfig, SplitConfig, RunConfig):
    metrics = dict.fromkeys(["accuracy", "unseen_accuracy", "f1"], "higher")

    data: str = setting("", "CoNLL-U, a token and its tag a line, a table, or a folder of splits.")
    model: str = setting("lstm", f"{', '.join(BUILT_IN)}, or your own as FILE.py:NAME.")
    hidden: int = 96
    bidirectional: bool = True
    dropout: float = 0.35

    def check(self) -> None:
        super().check()
        require_model(self.model, BUILT_IN)
