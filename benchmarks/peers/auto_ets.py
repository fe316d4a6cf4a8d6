"""statsforecast's AutoETS on all cores. Arguments: the history, season, horizon and output file."""

import sys

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

if __name__ == "__main__":
    history, season, horizon, out = sys.argv[1:]
    models = StatsForecast([AutoETS(int(season), alias="value")], freq=1, n_jobs=-1)
    columns = {"id_col": "series", "time_col": "time", "target_col": "value"}
    models.forecast(df=pd.read_csv(history), h=int(horizon), **columns).to_csv(out, index=False)
