"""Settings of the word2vec task."""

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, auto, setting
from seqjax.text.config import BenchmarksConfig, TextConfig
from seqjax.training.config import OptimizerConfig, RunConfig

LEARNING_RATES = {"skipgram": 0.05, "cbow": 0.1}


class SourcesConfig(Settings):
    title = "Other data"

    text: tuple[str, ...] = setting((), "For a table, the column of the texts.")
    valid_data: str = setting("", "Text to measure the validation loss on.")
    test_data: str = setting("", "Text to measure the test loss on.")
    held_out: float = setting(
        0.0,
        "Share of the text's end to measure those losses on instead. In an ablation, 0.02.",
        at_least=0,
        at_most=0.5,
    )


class VectorsConfig(Settings):
    title = "Vectors"

    dimension: int = setting(100, "Numbers in a vector.", at_least=1, at_most=4096)
    window: int = setting(
        5, "The furthest context word. Nearer ones weigh more.", at_least=1, at_most=100
    )
    subsample: float = auto(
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


class Word2VecConfig(
    OptimizerConfig, BenchmarksConfig, VectorsConfig, TextConfig, SourcesConfig, RunConfig
):
    metrics = {"analogies": "higher", "word_pairs": "higher", "loss": "lower"}

    data: str = setting("", "Text files between commas, a folder, a table, or text8.")
    model: str = setting("skipgram", "The model.", choices=tuple(LEARNING_RATES))
    min_count: int = setting(5, "Leave out words that occur less often.", at_least=1)
    optimizer: str = "sgd"
    learning_rate: float = auto("The highest rate. For sgd 0.05, and with cbow 0.1.", above=0)
    schedule: str = "linear"
    average: float = 0
    epochs: int = auto(
        "Passes over the text; 5, and up to 50 for a small one.", at_least=1, at_most=10**5
    )

    def check(self) -> None:
        super().check()
        if self.metric in ("analogies", "word_pairs") and not getattr(self, self.metric):
            raise UserError(f"--metric={self.metric} needs its file, as --{self.metric}=FILE.")
        if self.schedule == "plateau":
            raise UserError(
                "--schedule=plateau needs a score after each epoch, and word2vec has none."
            )

    def unused(self) -> dict[str, str]:
        unused = super().unused() | dict.fromkeys(["patience", "steps_per_epoch"], "word2vec")
        if self.optimizer == "sgd":  # It has a fast step of its own.
            others = set(OptimizerConfig.names()) - {"optimizer", "learning_rate", "epochs"}
            unused |= dict.fromkeys(others, "--optimizer=sgd")
        return unused | (
            {"negatives": "--objective=softmax"} if self.objective == "softmax" else {}
        )
