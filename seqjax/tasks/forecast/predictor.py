"""A stored forecasting run, put to work on new files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import Unfinished, UserError
from seqjax.base.files import read_json
from seqjax.base.settings import as_list
from seqjax.base.terminal import count, note_all
from seqjax.data.splits import FLATTERING
from seqjax.data.tables.reading import Data
from seqjax.data.tables.writing import write_table
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.dataset import geometry_of
from seqjax.tasks.forecast.data.fitted import Fitted
from seqjax.tasks.forecast.data.new_data import read_new, replay
from seqjax.tasks.forecast.networks.model import Model, NetworkForecaster
from seqjax.tasks.forecast.scoring import baselines, outputs
from seqjax.tasks.forecast.scoring.baselines import Forecaster, Ridge
from seqjax.tasks.forecast.scoring.scores import score, seasonal_errors
from seqjax.training import checkpoints


def baseline_forecasters(ridge: Ridge) -> dict[str, Forecaster]:
    return {
        "last_value": baselines.last_value,
        "seasonal_naive": baselines.seasonal_naive,
        "ridge": ridge,
    }


class Predictor:
    def __init__(self, config: ForecastConfig, folder: Path) -> None:
        weights = folder / "refit" if config.refit else folder
        needed = [weights / "ridge.npz", *[folder / "intervals.json"] * bool(config.quantiles)]
        if not all(path.exists() for path in needed):
            raise Unfinished(folder)
        self.config, self.fitted = config, Fitted.load(folder)
        self.baselines = baseline_forecasters(Ridge.load(weights / "ridge.npz"))
        self.multiples = (
            np.array(read_json(folder / "intervals.json")) if config.quantiles else None
        )
        if config.model in self.baselines:
            self.forecaster = self.baselines[config.model]
            return
        best = checkpoints.best_weights(folder, "refit" * config.refit)
        model = Model(config, geometry_of(config, self.fitted.columns, self.fitted.cycles))
        self.forecaster = NetworkForecaster(model, best, config)

    def predict(
        self, data: Data, *, keep: str | Sequence[str] = (), **reading: str
    ) -> pd.DataFrame:
        """The steps after the end of each series."""
        notes: list[str] = []
        config, keep = self._reading(reading), as_list(keep)
        grid = read_new(config, self.fitted, data, keep, notes)
        dataset, _ = replay(config, self.fitted, grid, 1.0, notes)
        kept = outputs.carried(grid, grid.table.find_all(keep, "keep"))
        table = outputs.future_table(self.forecaster, dataset, self.multiples, notes, kept)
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
        grid = read_new(config, self.fitted, data, (), notes)
        dataset, scaled_by = replay(config, self.fitted, grid, 0.5, notes)
        index = self.fitted.index_of(grid.names)
        seen = self.fitted.seen.steps(grid, config.target[0], index, not grid.times.dated)
        if (self.fitted.seen.steps_in_period(grid, index) * (seen == 0)).any():
            notes.append("the times overlap those that the run learned from, but the values differ")
        first = scaled_by if include_seen else np.maximum(seen, scaled_by)
        origins, geometry = dataset.scored_origins(first, dataset.lengths), dataset.geometry
        if not len(origins) and not include_seen and seen.any():
            raise UserError(FLATTERING)
        if not len(origins):
            raise UserError(
                f"A backtest needs {geometry.span + geometry.reach:,} steps in a series, with "
                f"measured targets, but there are {dataset.lengths.max():,}. Give a longer file."
            )
        if first.any():
            notes.append(f"{count(int(first.sum()), 'step')} used in fitting, and so not scored")
        note_all(notes)
        # MASE needs some history. A file that is scored from its start has only itself.
        seasonal = seasonal_errors(
            dataset, np.where(first > 2 * (self.config.season), first, dataset.lengths)
        )
        if forecasts:
            table = outputs.backtest_table(self.forecaster, dataset, origins, self.multiples)
            write_table(Path(forecasts), table)
        others = {name: score(f, dataset, origins, seasonal) for name, f in self.baselines.items()}
        return score(self.forecaster, dataset, origins, seasonal, self.multiples) | {
            "baselines": others
        }

    def _reading(self, given: dict[str, Any]) -> ForecastConfig:
        return self.config.replaced({"decimal": None} | given)
