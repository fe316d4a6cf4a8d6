"""A forecasting network as a function of plain arrays, with what it takes to make them."""

from typing import Any

import numpy as np

from seqjax.data.times.clock import DAY
from seqjax.tasks.forecast.config import ForecastConfig
from seqjax.tasks.forecast.data.calendar import CYCLES, HOLIDAY_INPUTS
from seqjax.tasks.forecast.data.columns import Number, input_names
from seqjax.tasks.forecast.data.fitted import Fitted
from seqjax.tasks.forecast.data.windows import Window
from seqjax.tasks.forecast.networks.model import Model
from seqjax.tasks.task import Input, Network

_FORMULA = "A number is given as (value - centre) / spread, from scales, and a category as 0 or 1."


def network(model: Model, config: ForecastConfig, fitted: Fitted) -> Network:
    size, names = model.geometry, input_names(fitted.columns)
    waves = [
        f"{f}(2 pi days since 1970 / {CYCLES[c] / DAY:.10g})"
        for c in fitted.cycles
        for f in ("sin", "cos")
    ]
    holidays = [f"holiday input {n + 1}" for n in range(HOLIDAY_INPUTS if config.holidays else 0)]
    inputs = {
        "past": Input((size.lookback, size.past), np.float32, f"The columns of past. {_FORMULA}"),
        "known": Input((size.lookback + size.horizon, size.known), np.float32, "Those of known."),
        "real": Input((size.lookback,), bool, "False before a series starts."),
    }
    meaning = (
        "From scales, for each column of past. A category has 1 for unit and size, and 0 for zero."
    )
    inputs |= dict.fromkeys(["unit", "zero", "size"], Input((size.past,), np.float32, meaning))

    def scale(column: Number) -> dict[str, Any]:
        found = column.scale._asdict() | {"zero": column.zero()}
        found["size"] = column.scale.spread / column.scale.spread.mean()
        return {name: array.tolist() for name, array in found.items()}

    tables = {
        "past": names[: size.past],
        "known": [*holidays, *names[size.past :], *waves],
        "series": fitted.names,
        "scales": {c.name: scale(c) for c in fitted.columns if isinstance(c, Number)},
    }
    outputs = {
        "forecast": "By step and target, scaled as past is: take it times spread, plus centre."
    }
    return Network(lambda *arrays: [model.forecast(Window(*arrays)).point], inputs, outputs, tables)
