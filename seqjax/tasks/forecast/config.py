"""Settings of a forecasting run."""

import math
import re
from typing import Any

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, auto, setting, spell
from seqjax.cells.config import BUILT_IN, is_cell, require_model
from seqjax.data.config import FoldsConfig
from seqjax.layers.config import NetworkConfig
from seqjax.training.config import OptimizerConfig, RunConfig

# These read nothing but the target's own past.
UNIVARIATE = ("last_value", "seasonal_naive", "ets", "theta")
BASELINES = (*UNIVARIATE, "ridge")
MODELS = (*BUILT_IN, "dense", "cnn", *BASELINES)
STRATEGIES = ("direct", "recursive", "single", "seq2seq", "encoder_decoder")
METRICS = ("mae", "rmse", "smape", "mase", "wape", "scaled_mae", "scaled_mse", "pinball")
# The units of --every, each as a unit of the clock and a number of them.
_UNITS = {
    "s|sec|second": ("microsecond", 10**6),
    "min|minute": ("microsecond", 60 * 10**6),
    "h|hour": ("microsecond", 3600 * 10**6),
    "d|day": ("day", 1),
    "w|week": ("day", 7),
    "(?-i:M)|me|mo|month": ("month", 1),
    "q|qe|quarter": ("month", 3),
    "y|ye|year": ("month", 12),
}


class ColumnsConfig(Settings):
    title = "Columns"

    target: tuple[str, ...] = setting((), "The column or columns to forecast.")
    time: tuple[str, ...] = auto(
        "The time column, or several such as year,month,day. none takes the rows in order."
    )
    time_format: str | None = setting(None, "How times are written, such as %d/%m/%Y.")
    timezone: str = setting("", "Zone of local times with daylight saving, such as Europe/Berlin.")
    series: tuple[str, ...] = setting(
        (), "The column or columns that say which series a row is of."
    )
    features: tuple[str, ...] = auto(
        "Other columns whose past the model reads, or none. By default, all that can help."
    )
    future: tuple[str, ...] = setting((), "Columns known in advance, such as prices or holidays.")
    holidays: str = setting("", "Add a country's public holidays, such as TH, CN or US-CA.")
    decimal: str | None = setting(None, "The file's decimal mark.", choices=("point", "comma"))
    opening_times: bool = auto("Times of the week or the day that never occur are not steps.")
    missing: tuple[str, ...] | None = setting(
        None, "Numbers that mean no value, or none. By default, only a far-off one such as -9999."
    )


class ResamplingConfig(Settings):
    title = "A log, with any number of rows at any times"

    every: str = setting("", "The step to forecast in, such as 15min, 1h, 1D, 1W or 1M.")
    aggregate: str | None = setting(
        None, "How the target's rows in one step are combined.", choices=("sum", "mean", "last")
    )
    fill: str = auto("The target in a step without a row, or none. 0 with --aggregate=sum.")


class WindowsConfig(FoldsConfig):
    title = "Windows"

    lookback: int = auto("Steps that the model reads.", at_least=1, at_most=100_000)
    horizon: int = auto("Steps to forecast.", at_least=1, at_most=100_000)
    sampling_rate: int = auto(
        "Rows between the steps of a window; 1. A window starts at every row.", at_least=1
    )
    sampling_interval: str = setting("", "Or the time between those steps, such as 1h or 30min.")
    season: int = auto("Rows in a season, such as 24 for hours.", at_least=1)
    long_season: int = auto(
        "Rows in a longer season, or 0. By default a week of days, if the data shows one.",
        at_least=0,
    )
    padding: bool = auto(
        "Pad and mask windows that start before their series. On for many series, or a short one."
    )
    split: tuple[str, ...] = setting(
        ("0.7", "0.15", "0.15"),
        "Training, validation and test parts of each series, in time order: fractions, or row "
        "counts such as rest,48,48.",
    )

    @property
    def longest_season(self) -> int:
        return self.long_season or self.season


class TransformsConfig(Settings):
    title = "Transforms (fitted on training rows, undone in the output)"

    log: bool = setting(False, "Model the logarithm of the target.")
    detrend: bool = setting(False, "Remove a straight line from each series.")
    deseasonalize: bool = setting(False, "Remove each series' average season.")
    difference: bool = setting(False, "Read and predict step-to-step changes.")


class OptionsConfig(Settings):
    title = "Options"

    calendar: bool = setting(True, "Add the time of day, week and year as inputs.")
    from_last: bool = setting(True, "Predict the change from the last value.")
    relative: bool = setting(False, "Show each column relative to its last value in the window.")
    changes: bool = setting(True, "Add each column's step-to-step change as an input.")
    shortcut: bool = setting(True, "Add a linear map from each target's own past to its forecast.")
    profiles: bool = auto(
        "Let the network mix in the last seasons' shapes and the trend; on, but for seq2seq."
    )
    window_scaling: bool = auto(
        "Scale each window by its own mean and spread. On for many or short series, or on a drift.",
    )
    patch: int = auto("Rows in one recurrent step. 1 turns it off.", at_least=1)
    embedding: int = setting(
        0,
        "Units of a ReLU layer in front of the network. 0 turns it off.",
        at_least=0,
        at_most=16_384,
    )
    independent: bool = setting(False, "Forecast each target from its own past, with one model.")


class StrategyConfig(Settings):
    title = "Forecast"

    strategy: str = setting(
        "direct",
        "direct: all steps at once from the last state. recursive: one step, then slide the window "
        "over it. single: the last step alone. seq2seq: one network, trained to give the whole "
        "horizon at every input step. encoder_decoder: a second network unrolls the horizon from "
        "the first one's state.",
        choices=STRATEGIES,
    )
    teacher_forcing: float = setting(
        0.0, "encoder_decoder: share of training steps fed the true value.", at_least=0, at_most=1
    )
    loss: str = auto(
        "The training loss: mae, or weighted_mse where the target is mostly zero.",
        choices=("mae", "mse", "weighted_mse", "huber"),
    )
    quantiles: tuple[float, ...] = setting(
        (), "Quantiles to forecast too, such as 0.1,0.5,0.9.", above=0, below=1
    )
    ensemble: int = setting(1, "Average this many networks, of as many seeds.", at_least=1)
    combine: bool = setting(
        True, "Average the network with ets, theta and ridge, as far as validation data says."
    )
    refit: bool = setting(True, "After scoring, train again on all rows to forecast the future.")


class ForecastConfig(
    OptimizerConfig,
    NetworkConfig,
    TransformsConfig,
    OptionsConfig,
    StrategyConfig,
    WindowsConfig,
    ResamplingConfig,
    ColumnsConfig,
    RunConfig,
):
    metrics = dict.fromkeys(METRICS, "lower")

    data: str = setting(
        "beijing", "A table (CSV, Parquet, JSON Lines, Excel), or beijing, jena, etth1."
    )
    model: str = setting("gru", f"{', '.join(MODELS)}, or your own as FILE.py:NAME.")
    hidden: int = auto(
        "Units in a layer; 32, or 64 from 100,000 training windows.", at_least=1, at_most=16_384
    )

    def check(self) -> None:
        super().check()
        require_model(self.model, MODELS)
        parse_split(self.split)
        parse_missing(self.missing)
        parse_fill(self.fill)
        if self.every:
            parse_every(self.every)
        if self.metric == "pinball" and not self.quantiles:
            raise UserError("--metric=pinball needs --quantiles, such as 0.1,0.5,0.9.")
        if list(self.quantiles) != sorted(set(self.quantiles)):
            raise UserError(f"--quantiles={spell(self.quantiles)}: give them in rising order.")
        if self.model in BASELINES:
            return
        if self.lookback and self.patch and self.lookback % self.patch:
            raise UserError(
                f"--lookback={self.lookback} must be a multiple of --patch={self.patch}."
            )
        reads_ahead = "--model=dense" if self.model == "dense" else ""
        reads_ahead = (
            "--bidirectional" if self.bidirectional and is_cell(self.model) else reads_ahead
        )
        reads_ahead = "--relative" if self.relative and not self.difference else reads_ahead
        if self.strategy == "seq2seq" and reads_ahead:
            raise UserError(
                f"--strategy=seq2seq forecasts at every input step, and {reads_ahead} would read "
                "the steps that it is to forecast. Use --strategy=direct."
            )
        if self.strategy == "encoder_decoder" and not is_cell(self.model):
            raise UserError(f"--strategy=encoder_decoder needs a recurrent cell, not {self.model}.")

    def unused(self) -> dict[str, str]:
        unused = super().unused()

        def without(reason: str, *names: str) -> None:
            unused.update(dict.fromkeys(names, reason))

        model = f"--model={self.model}"
        if self.strategy != "encoder_decoder":
            without(f"--strategy={self.strategy}", "teacher_forcing")
        if self.sampling_rate:
            without("--sampling_rate", "sampling_interval")
        if self.independent:
            without("--independent", "features")
        if self.difference:
            without("--difference", "from_last", "relative", "changes")
        if not is_cell(self.model):
            without(model, "bidirectional")
        if self.model in BASELINES:
            without(
                model, *NetworkConfig.names(), *OptimizerConfig.names(), "tensorboard", "profile"
            )
            without(model, "teacher_forcing", "loss", "from_last", "changes", "patch", "embedding")
            without(model, "profiles", "ensemble", "combine")
            without(
                model,
                "relative",
                "shortcut",
                "difference",
                *(() if self.strategy == "single" else ["strategy"]),
            )
        if self.model in UNIVARIATE:
            without(
                model,
                *TransformsConfig.names(),
                *OptionsConfig.names(),
                "features",
                "future",
                "holidays",
                "refit",
            )
        return unused


def parse_split(split: tuple[str, ...]) -> list[float | int | None]:
    """Fractions as floats, row counts as ints, and None for the rest."""
    try:
        parts = [None if p == "rest" else int(p) if p.isdigit() else float(p) for p in split]
    except ValueError:
        parts = []
    sizes = [part for part in parts if part is not None]
    counts = all(isinstance(size, int) for size in sizes)
    whole = sum(sizes) < 1 if None in parts else abs(sum(sizes) - 1) < 0.011
    if len(parts) != 3 or len(sizes) < 2 or not all(s > 0 for s in sizes) or not (counts or whole):
        raise UserError(
            f"--split={spell(split)}: give three fractions that sum to 1, as in 0.7,0.15,0.15, or "
            "three row counts, as in rest,48,48. None may be 0."
        )
    return parts


def parse_missing(missing: tuple[str, ...] | None) -> list[float]:
    try:
        return [float(text) for text in missing or () if text != "none"]
    except ValueError as error:
        raise UserError(
            f"--missing={spell(missing)}: give numbers, or none. A word is always missing."
        ) from error


def parse_fill(fill: str | None) -> float:
    """NaN for none."""
    try:
        return math.nan if fill in (None, "none") else float(str(fill))
    except ValueError as error:
        raise UserError(f"--fill={fill}: give a number, or none.") from error


def parse_every(every: str) -> tuple[Any, int]:
    """A clock's unit and step."""
    for spellings, (unit, size) in _UNITS.items():
        found = re.fullmatch(rf"([1-9]\d{{0,3}})? ?(?:{spellings})s?", every, re.IGNORECASE)
        if found:
            return unit, int(found[1] or 1) * size
    raise UserError(f"--every={every}: write it as 30s, 15min, 1h, 1D, 1W, 1M, 1Q or 1Y.")
