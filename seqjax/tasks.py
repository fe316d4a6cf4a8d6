"""The table of tasks. It serves the command line, ablations and stored runs, and imports a
task's code only when that is needed."""

import dataclasses
import importlib
from typing import Any

from seqjax.errors import UserError, listing, suggestion
from seqjax.forecast.config import ForecastConfig
from seqjax.lm.config import LmConfig, SamplingConfig
from seqjax.sentiment.config import SentimentConfig
from seqjax.training.config import RunConfig
from seqjax.translate.config import SearchConfig, TranslateConfig
from seqjax.word2vec.config import Word2VecConfig


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    summary: str
    config: type[RunConfig]
    # The settings that name its files. From Python they may be the data itself.
    inputs: tuple[str, ...]
    # The other settings that `read` depends on. Runs that agree in both share a read.
    reading: tuple[str, ...]
    # The test scores that a run's table shows.
    shown: tuple[str, ...]
    # The flags of `predict` and `evaluate` that apply to it.
    options: tuple[str, ...]
    # The files of a run that its user is pointed to.
    results: tuple[str, ...] = ()

    @property
    def code(self) -> Any:
        """The module seqjax.NAME.task, which has:

        read(config, **inputs) -> source
        prepare(config, source) -> problem, with a resolved `config`, its inputs' `hashes`, `notes`
        train(problem, folder) -> a report.outcome.Outcome
        Predictor(config, folder), with `predict` and `evaluate`
        FILES, the names that it writes in a run folder
        """
        return importlib.import_module(f"seqjax.{self.name}.task")


TASKS = {
    "forecast": Task(
        "forecast",
        "Forecast one or many time series from a table.",
        ForecastConfig,
        inputs=("data",),
        reading=("encoding", "decimal", "series"),
        shown=("mae", "rmse", "smape", "mase", "coverage"),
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
        results=("forecast.csv",),
    ),
    "sentiment": Task(
        "sentiment",
        "Classify texts, by sentiment or by any other label.",
        SentimentConfig,
        inputs=("data", "valid_data", "test_data", "vectors"),
        reading=("encoding", "text", "label"),
        shown=("accuracy", "macro_f1"),
        options=("encoding", "keep", "text", "label", "include_seen"),
    ),
    "word2vec": Task(
        "word2vec",
        "Learn word vectors from raw text.",
        Word2VecConfig,
        inputs=("data", "valid_data", "test_data", "analogies", "word_pairs"),
        reading=("encoding", "analogy_words"),
        shown=("analogies", "word_pairs", "loss"),
        options=("encoding", "keep", "text"),
        results=("vectors.txt",),
    ),
    "lm": Task(
        "lm",
        "Train a language model, and write with it.",
        LmConfig,
        inputs=("data", "valid_data", "test_data"),
        reading=("encoding", "text"),
        shown=("loss", "perplexity"),
        options=("encoding", "keep", "text", "include_seen", *SamplingConfig.names()),
        results=("samples.txt",),
    ),
    "translate": Task(
        "translate",
        "Train a translator on pairs of sentences.",
        TranslateConfig,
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
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(
            f"There is no task {name}. Choose {listing(TASKS)}.{suggestion(name, TASKS)}"
        )
    return TASKS[name]
