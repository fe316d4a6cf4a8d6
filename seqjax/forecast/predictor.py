"""A stored forecasting run, put to work on new files."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.data.reading import Data
from seqjax.data.splits import FLATTERING
from seqjax.data.writing import write_csv
from seqjax.errors import Unfinished, UserError
from seqjax.files import read_json
from seqjax.forecast import baselines, outputs
from seqjax.forecast.baselines import Forecaster, Ridge
from seqjax.forecast.config import ForecastConfig
from seqjax.forecast.data import read, replay
from seqjax.forecast.dataset import Dataset, geometry_of
from seqjax.forecast.fitted import Fitted
from seqjax.forecast.model import Model, NetworkForecaster
from seqjax.forecast.scores import score, seasonal_errors
from seqjax.terminal import count, note_all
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
        params = checkpoints.best_weights(folder, "refit" * config.refit)
        model = Model(config, geometry_of(config, self.fitted.columns, self.fitted.cycles))
        self.forecaster = NetworkForecaster(model, params, config)

    def predict(self, data: Data, **reading: str) -> pd.DataFrame:
        """The steps after the end of each series."""
        notes: list[str] = []
        dataset, _, _ = self._read(data, reading, 1.0, notes)
        table = outputs.future_table(self.forecaster, dataset, self.multiples, notes)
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
        dataset, seen, scaled_by = self._read(data, reading, 0.5, notes)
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
            dataset, np.where(first > 2 * (self.config.season or 1), first, dataset.lengths)
        )
        if forecasts:
            table = outputs.backtest_table(self.forecaster, dataset, origins, self.multiples)
            write_csv(Path(forecasts), table)
        others = {name: score(f, dataset, origins, seasonal) for name, f in self.baselines.items()}
        return score(self.forecaster, dataset, origins, seasonal, self.multiples) | {
            "baselines": others
        }

    def _read(
        self, data: Data, reading: dict[str, Any], share_to_fit: float, notes: list[str]
    ) -> tuple[Dataset, np.ndarray, np.ndarray]:
        """`reading` may give another encoding, decimal, time_format or timezone than the run's."""
        config = dataclasses.replace(self.config, **reading)
        return replay(config, self.fitted, read(config, data), share_to_fit, notes)
