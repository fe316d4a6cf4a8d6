"""The built-in tasks, and finding any task by its name. No task's code is imported here."""

import dataclasses

from seqjax.base import user_code
from seqjax.base.errors import UserError, listing, suggestion
from seqjax.tasks.forecast.config import ForecastConfig, OptionsConfig, TransformsConfig
from seqjax.tasks.lm.config import LmConfig, SamplingConfig
from seqjax.tasks.sentiment.config import BagConfig, SentimentConfig
from seqjax.tasks.tag.config import TagConfig
from seqjax.tasks.task import Task
from seqjax.tasks.translate.config import SearchConfig, TranslateConfig
from seqjax.tasks.word2vec.config import Word2VecConfig
from seqjax.text.config import TextConfig

_NETWORK = (*Task.architecture, "embedding")
_WINDOWS = ("strategy", "lookback", "horizon", "features", "future", "holidays", "quantiles")

TASKS = {
    "forecast": Task(
        name="forecast",
        summary="Forecast one or many time series from a table.",
        config=ForecastConfig,
        source="seqjax.tasks.forecast.task",
        architecture=(
            *_NETWORK,
            *_WINDOWS,
            "padding",
            *OptionsConfig.names(),
            *TransformsConfig.names(),
        ),
        inputs=("data",),
        reading=("encoding", "decimal", "series"),
        for_ablations={"refit": False, "combine": False},
        shown=("mae", "rmse", "smape", "mase", "wape", "bias", "pinball", "coverage"),
        options=(
            "encoding",
            "keep",
            "decimal",
            "missing",
            "time_format",
            "timezone",
            "forecasts",
            "include_seen",
        ),
        results=("forecast.csv", "series_scores.csv"),
    ),
    "sentiment": Task(
        name="sentiment",
        summary="Classify texts, by sentiment or by any other label.",
        config=SentimentConfig,
        source="seqjax.tasks.sentiment.task",
        architecture=(*_NETWORK, "pooling", *BagConfig.names(), *TextConfig.names()),
        from_lm=(*_NETWORK, *TextConfig.names()),
        inputs=("data", "valid_data", "test_data", "vectors"),
        reading=("encoding", "text", "label"),
        shown=("accuracy", "micro_f1", "macro_f1"),
        options=("encoding", "keep", "text", "label", "include_seen"),
    ),
    "word2vec": Task(
        name="word2vec",
        summary="Learn word vectors from raw text.",
        config=Word2VecConfig,
        source="seqjax.tasks.word2vec.task",
        architecture=("dimension",),
        inputs=("data", "valid_data", "test_data", "analogies", "word_pairs"),
        reading=("encoding", "analogy_words"),
        # A loss on the training text would rank the arm first that overfits most.
        for_ablations={"held_out": 0.02},
        shown=("analogies", "word_pairs", "loss"),
        options=("encoding", "keep", "text"),
        results=("vectors.txt",),
    ),
    "lm": Task(
        name="lm",
        summary="Train a language model, and write with it.",
        config=LmConfig,
        source="seqjax.tasks.lm.task",
        architecture=(*_NETWORK, "tied", *TextConfig.names()),
        inputs=("data", "valid_data", "test_data"),
        reading=("encoding", "text"),
        shown=("loss", "perplexity"),
        options=("encoding", "keep", "text", "include_seen", *SamplingConfig.names()),
        results=("samples.txt",),
    ),
    "translate": Task(
        name="translate",
        summary="Train a translator on pairs of sentences.",
        config=TranslateConfig,
        source="seqjax.tasks.translate.task",
        architecture=(*_NETWORK, "attention", "source_order", *TextConfig.names()),
        inputs=("data", "valid_data", "test_data"),
        reading=("encoding", "source", "target"),
        shown=("bleu", "chrf"),
        options=(
            "encoding",
            "keep",
            "text",
            "source",
            "target",
            "include_seen",
            *SearchConfig.names(),
        ),
        results=("translations.txt",),
    ),
    "tag": Task(
        name="tag",
        summary="Label every token, with its part of speech or named entity.",
        config=TagConfig,
        source="seqjax.tasks.tag.task",
        architecture=(*_NETWORK, "filters"),
        from_lm=(),
        inputs=("data", "valid_data", "test_data", "vectors"),
        reading=("encoding", "text", "label", "tag_names"),
        shown=("precision", "recall", "accuracy", "unseen_accuracy"),
        options=("encoding", "keep", "text", "label", "segmenter", "include_seen"),
    ),
}


def find_task(name: str) -> Task:
    if not user_code.is_user_code(name):
        if name not in TASKS:
            raise UserError(
                f"There is no task {name}. Choose {listing(TASKS)}, or your own as FILE.py:NAME."
                f"{suggestion(name, TASKS)}"
            )
        return TASKS[name]
    if not isinstance(task := user_code.load(name), Task):
        raise UserError(f"{name} is no task. Make one with seqjax.array_task.")
    return dataclasses.replace(task, name=name)
