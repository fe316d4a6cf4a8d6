"""A stored forecasting run, put to work on new files."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqjax.base.errors import Unfinished, UserError
from seqjax.base.files import explaining_damage, read_json
from seqjax.base.settings import as_list
from seqjax.base.terminal import count, note, note_all
from seqjax.data.splits import FLATTERING
from seqjax.data.tables.reading import Data
from seqjax.data.tables.writing import write_table
from seqjax.tasks.forecast import exporting
from seqjax.tasks.forecast.config import BASELINES, UNIVARIATE, ForecastConfig
from seqjax.tasks.forecast.data.dataset import geometry_of
from seqjax.tasks.forecast.data.fitted import Fitted
from seqjax.tasks.forecast.data.new_data import read_new, replay
from seqjax.tasks.forecast.fitting import member_folder
from seqjax.tasks.forecast.networks.model import Model, NetworkForecaster
from seqjax.tasks.forecast.scoring import outputs
from seqjax.tasks.forecast.scoring.baselines import Forecaster, Ridge, all_baselines
from seqjax.tasks.forecast.scoring.combination import Mean, combined
from seqjax.tasks.forecast.scoring.intervals import Multiples
from seqjax.tasks.forecast.scoring.scores import score, seasonal_errors
from seqjax.tasks.task import Network
from seqjax.training import checkpoints
from seqjax.training.inference import Inference


class _Stored(NamedTuple):
    fitted: Fitted
    forecaster: Forecaster
    baselines: dict[str, Forecaster]
    multiples: Multiples | None

    @classmethod
    def load(cls, config: ForecastConfig, run: Path, within: str) -> _Stored:
        """`within` is empty for the model that was scored, or else refit."""
        # A refit of format 1 has the first fit's scales and intervals.
        own = run / within if (run / within / "fitted.json").exists() else run
        fitted = Fitted.load(own)
        multiples = np.array(read_json(own / "intervals.json")) if config.quantiles else None
        baselines = all_baselines(Ridge.load(run / within / "ridge.npz"))
        if config.model in baselines:
            return cls(fitted, baselines[config.model], baselines, multiples)
        model = Model(config, geometry_of(config, fitted.columns, fitted.cycles))
        folders = (str(Path(within, member_folder(member))) for member in range(config.ensemble))
        every = (checkpoints.best_weights(run, folder) for folder in folders)
        network = Mean([NetworkForecaster(model, weights, config) for weights in every])
        chosen = run / "combination.json"
        weights = read_json(chosen) if chosen.exists() else {"network": 1}
        return cls(
            fitted, combined(baselines | {"network": network}, weights), baselines, multiples
        )


def _mean(seeds: Sequence[_Stored]) -> _Stored:
    multiples = [each.multiples for each in seeds if each.multiples is not None]
    return seeds[0]._replace(
        forecaster=Mean([each.forecaster for each in seeds]),
        multiples=np.mean(multiples, axis=0) if multiples else None,
    )


class Predictor:
    def __init__(self, config: ForecastConfig, folder: Path) -> None:
        needed = ["ridge.npz", "intervals.json"] if config.quantiles else ["ridge.npz"]
        if not all((folder / name).exists() for name in needed):
            raise Unfinished(folder)
        self.config, self.folder = config, folder
        has_ended = (folder / "metrics.json").exists()
        self.is_refitted = config.refit and config.model not in UNIVARIATE and has_ended
        self.latest = _Stored.load(config, folder, "refit" if self.is_refitted else "")

    @functools.cached_property
    def before_refit(self) -> _Stored:
        with explaining_damage(self.folder):
            return _Stored.load(self.config, self.folder, "")

    @functools.cached_property
    def inference(self) -> Inference | None:
        """Of the first network. `predict` may average it with others, and with baselines."""
        if self.config.model in BASELINES:
            return None
        fitted, within = self.latest.fitted, "refit" if self.is_refitted else ""
        model = Model(self.config, geometry_of(self.config, fitted.columns, fitted.cycles))
        return Inference(model, checkpoints.best_weights(self.folder, within))

    def network(self, model: Model, length: int) -> Network:
        if self.config.ensemble > 1 or (self.folder / "combination.json").exists():
            note("Note: this is one network. The run's own forecasts are a mean with others.")
        return exporting.network(model, self.config, self.latest.fitted)

    def average_with(self, others: Sequence[Predictor]) -> None:
        """They differ from this one only in their seed."""
        if self.is_refitted:
            self.before_refit = _mean([each.before_refit for each in (self, *others)])
        self.latest = _mean([each.latest for each in (self, *others)])

    def predict(
        self, data: Data, *, keep: str | Sequence[str] = (), **reading: str
    ) -> pd.DataFrame:
        """The steps after the end of each series."""
        notes: list[str] = []
        config, keep = self._reading(reading), as_list(keep)
        grid = read_new(config, self.latest.fitted, data, keep, notes)
        dataset, _ = replay(config, self.latest.fitted, grid, 1.0, notes)
        kept = outputs.carried(grid, grid.table.find_all(keep, "keep"))
        table = outputs.future_table(
            self.latest.forecaster, dataset, self.latest.multiples, notes, kept
        )
        note_all(notes)
        return table

    def evaluate(
        self, data: Data, *, forecasts: str | Path = "", include_seen: bool = False, **reading: str
    ) -> dict[str, Any]:
        """A rolling-origin backtest: a forecast from every row, scored beside the baselines.

        Rows that the run learned from are not scored, unless `include_seen`. `forecasts` names a
        CSV file for every forecast made.
        """
        notes: list[str] = []
        config = self._reading(reading)
        stored = self.latest
        grid = read_new(config, stored.fitted, data, (), notes)
        index = stored.fitted.index_of(grid.names)
        how = grid, config.target[0], index, not grid.times.dated
        seen = stored.fitted.seen.steps(*how)
        has_nothing_new = (
            seen.any() and (grid.lengths - seen < config.horizon * config.sampling_rate).all()
        )
        if self.is_refitted and has_nothing_new and not include_seen:
            notes.append("the refit has learned from these rows, so the model before it is scored")
            stored = self.before_refit
            seen = stored.fitted.seen.steps(*how)
        dataset, scaled_by = replay(config, stored.fitted, grid, 0.5, notes)
        if (stored.fitted.seen.steps_in_period(grid, index) * (seen == 0)).any():
            notes.append("the times overlap those that the run learned from, but the values differ")
        first = scaled_by if include_seen else np.maximum(seen, scaled_by)
        origins, geometry = dataset.scored_origins(first, dataset.lengths), dataset.geometry
        if not len(origins) and not include_seen and seen.any():
            raise UserError(FLATTERING)
        if not len(origins):
            raise UserError(
                f"A backtest needs {geometry.least_history + geometry.reach:,} steps in a series, "
                f"with measured targets, but there are {dataset.lengths.max():,}. Give a longer "
                "file."
            )
        if first.any():
            notes.append(f"{count(int(first.sum()), 'step')} used in fitting, and so not scored")
        note_all(notes)
        # MASE needs some history. A file that is scored from its start has only itself.
        seasonal = seasonal_errors(
            dataset, np.where(first > 2 * (self.config.season), first, dataset.lengths)
        )
        if forecasts:
            table = outputs.backtest_table(stored.forecaster, dataset, origins, stored.multiples)
            write_table(Path(forecasts), table)
        others = {
            n: score(f, dataset, origins, seasonal).whole for n, f in stored.baselines.items()
        }
        scores = score(stored.forecaster, dataset, origins, seasonal, stored.multiples).whole
        return scores | {"baselines": others}

    def _reading(self, given: dict[str, Any]) -> ForecastConfig:
        return self.config.replaced({"decimal": None} | given)
