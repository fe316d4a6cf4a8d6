"""Settings of the sentiment task."""

from typing import Any, Self

from seqjax.base.errors import UserError, listing
from seqjax.base.settings import Settings, auto, setting
from seqjax.cells.config import BUILT_IN, CellConfig, is_cell, require_model
from seqjax.data.config import SplitConfig
from seqjax.layers.config import SizeConfig
from seqjax.text.config import TextConfig
from seqjax.training.config import OptimizerConfig, RunConfig

BASELINES = ("majority", "linear")
MODELS = ("bow", "mean", "cnn", *BUILT_IN, *BASELINES)
# Those that update each row of a table apart from the others.
_ELEMENTWISE = ("sgd", "momentum", "rmsprop", "adam", "adamw", "muon", "lion", "adagrad")
# What each kind of model takes for the settings that are left at auto.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "bow": {"hidden": 0, "dropout": 0.0, "word_dropout": 0.4, "max_length": 10_000},
    "mean": {"hidden": 0, "dropout": 0.3, "word_dropout": 0.4, "max_length": 2000},
    "cnn": {"hidden": 64, "dropout": 0.5, "word_dropout": 0.1, "max_length": 600},
    "cell": {"hidden": 32, "dropout": 0.2, "word_dropout": 0.1, "max_length": 600},
}


class ColumnsConfig(Settings):
    title = "Columns"

    text: tuple[str, ...] = setting((), "The column of the texts, or several to join.")
    label: str = setting("", "The column of the labels, or a column of 0 and 1 for each class.")
    label_type: str = auto(
        "One class a text, any number of them, or a rating; by the labels and the column's name.",
        choices=("multiclass", "multilabel", "ordinal"),
    )
    order: tuple[str, ...] = setting((), "Ordered labels that are words, such as bad,fair,good.")

    def unused(self) -> dict[str, str]:
        is_unordered = self.label_type not in (None, "ordinal")
        return super().unused() | (
            {"order": f"--label_type={self.label_type}"} if is_unordered else {}
        )


class BagConfig(Settings):
    title = "Features of bow"

    ngrams: int = setting(2, "The longest n-gram of tokens.", at_least=0, at_most=8)
    char_ngrams: int = auto(
        "The longest n-gram of characters, punctuation included; 4 for short texts, else 0.",
        at_least=0,
        at_most=8,
    )
    weighting: str = setting(
        "naive_bayes",
        "The value of an n-gram in a text.",
        choices=("multi_hot", "counts", "tfidf", "log_tfidf", "naive_bayes"),
    )


class EmbeddingConfig(Settings):
    title = "Embedding"

    embedding: int = auto(
        "Its width; 128, for a cell 64, or that of --vectors. 0 is one-hot.",
        at_least=0,
        at_most=16_384,
    )
    vectors: str = setting("", "Start from these: a GloVe or word2vec file, or a word2vec run.")
    freeze: bool = setting(False, "Do not train the embedding.")
    embedding_dropout: float = setting(
        0.0, "Dropout on the embedding, one mask a batch.", at_least=0, below=1
    )


class CellsConfig(CellConfig):
    title = "Cells"

    layers: int = setting(1, "Layers in the stack.", at_least=1, at_most=64)
    bidirectional: bool = setting(True, "Read each text in both directions.")
    pooling: str = setting(
        "attention", "From steps to one vector.", choices=("last", "max", "mean", "attention")
    )
    recurrent_dropout: float = setting(
        0.0, "Dropout on the state where it enters a step, one mask a text.", at_least=0, below=1
    )


class ClassifierConfig(SizeConfig):
    title = "Network"

    hidden: int = auto(
        "Units in a layer, or filters of each width; 64, for a cell 32. For mean, and for bow with "
        "up to 64 classes, 0, which is linear.",
        at_least=0,
        at_most=16_384,
    )
    dropout: float = auto(
        "Dropout after each layer; cnn 0.5, mean 0.3, a cell 0.2, bow 0.", at_least=0, below=1
    )
    word_dropout: float = auto(
        "The share of tokens hidden in training; 0.1, for bow and mean 0.4.",
        at_least=0,
        below=1,
    )
    max_length: int = auto(
        "Read only so many tokens of a text; 600, for mean 2,000, for bow 10,000.",
        at_least=1,
        at_most=100_000,
    )
    sparse_updates: bool = setting(
        False,
        "A step changes only the embedding rows that it reads, with their moments and decay. "
        "Faster, and not quite the same optimizer.",
    )


class SentimentConfig(
    OptimizerConfig,
    CellsConfig,
    EmbeddingConfig,
    BagConfig,
    ClassifierConfig,
    TextConfig,
    SplitConfig,
    ColumnsConfig,
    RunConfig,
):
    metrics = dict.fromkeys(["accuracy", "macro_f1", "micro_f1"], "higher") | {
        "mae": "lower",
        "loss": "lower",
    }

    data: str = setting("", "A table, a folder for each class, imdb, wisesight or tfds:NAME.")
    model: str = setting("bow", f"{', '.join(MODELS)}, or your own as FILE.py:NAME.")
    min_count: int = auto(
        "Leave out what training texts have less often; 2, or 1 with --vectors.", at_least=1
    )

    epsilon: float = auto(
        "Guards the optimizer's division; 1e-7, and for a linear bow with character n-grams "
        "0.25 over the batch size.",
        above=0,
    )

    def check(self) -> None:
        super().check()
        require_model(self.model, MODELS)
        if self.hidden == 0 and (self.model == "cnn" or is_cell(self.model)):
            raise UserError(f"--model={self.model} needs --hidden of at least 1.")
        if self.model == "bow" and self.ngrams == self.char_ngrams == 0:
            raise UserError("With --ngrams=0 and --char_ngrams=0 there are no features.")
        if self.sparse_updates and self.optimizer not in _ELEMENTWISE:
            raise UserError(
                f"--sparse_updates needs one of the optimizers {listing(_ELEMENTWISE)}."
            )

    def unused(self) -> dict[str, str]:
        foreign = BagConfig.names() if self.model != "bow" else []
        foreign += CellsConfig.names() if not is_cell(self.model) else []
        foreign += EmbeddingConfig.names() if self.model in ("bow", *BASELINES) else []
        if self.model in BASELINES:
            foreign += [*ClassifierConfig.names(), *OptimizerConfig.names(), *TextConfig.names()]
            foreign += ["tensorboard", "profile"]
        unused = super().unused()
        if self.model == "bow" and not (self.hidden or self.parameters):
            unused["dropout"] = "a linear model (--hidden=0)"
        if self.init_from:
            unused["vectors"] = "--init_from"
        if self.freeze:
            unused["sparse_updates"] = "--freeze"
        return unused | dict.fromkeys(foreign, f"--model={self.model}")

    def with_model_defaults(self) -> Self:
        defaults = _DEFAULTS.get("cell" if is_cell(self.model) else self.model, {})
        return self.filled(min_count=1 if self.vectors else 2, **defaults)
