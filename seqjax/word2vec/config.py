"""Settings of the word2vec task."""

import dataclasses

from seqjax.settings import Settings, setting
from seqjax.text.config import BenchmarksConfig, TextConfig
from seqjax.training.config import RunConfig

LEARNING_RATES = {"skipgram": 0.05, "cbow": 0.1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourcesConfig(Settings):
    title = "Other data"

    text: tuple[str, ...] = setting((), "For a table, the column of the texts.")
    valid_data: str = setting("", "Text to measure the validation loss on.")
    test_data: str = setting("", "Text to measure the test loss on.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class VectorsConfig(Settings):
    title = "Vectors"

    dimension: int = setting(100, "Numbers in a vector.", at_least=1, at_most=4096)
    window: int = setting(
        5, "The furthest context word. Nearer ones weigh more.", at_least=1, at_most=100
    )
    subsample: float | None = setting(
        None,
        "Words with a larger share of the text are thinned; 0.001, or among under 1,000 words the "
        "mean share. 0 keeps all.",
        at_least=0,
        below=1,
    )
    objective: str = setting(
        "negative_sampling",
        "softmax is over the whole vocabulary, which must be small.",
        choices=("negative_sampling", "softmax"),
    )
    negatives: int = setting(5, "Noise words for each true one.", at_least=1, at_most=100)
    learning_rate: float | None = setting(
        None, "The first rate of SGD, which falls to 0; 0.05, for cbow 0.1.", above=0
    )
    epochs: int | None = setting(
        None, "Passes over the text; 5, and up to 50 for a small one.", at_least=1, at_most=10**5
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Word2VecConfig(BenchmarksConfig, VectorsConfig, TextConfig, SourcesConfig, RunConfig):
    data: str = setting("", "Text files between commas, a folder, a table, or text8.")
    model: str = setting("skipgram", "The model.", choices=tuple(LEARNING_RATES))
    min_count: int = setting(5, "Leave out words that occur less often.", at_least=1)

    def unused(self) -> dict[str, str]:
        softmax = {"negatives": "--objective=softmax"} if self.objective == "softmax" else {}
        return super().unused() | softmax
