"""Default forecasts on competition sets, scored from forecast.csv on the official test horizons.

FOLDER has NAME_history.csv.gz and NAME_future.csv.gz for each set, with the columns series, time
and value. A NAME ends in yearly, quarterly or monthly. Other flags go to `seqjax forecast`.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from timing import HERE, environment, own

SEASONS = {"yearly": 1, "quarterly": 4, "monthly": 12}


def mase(history: pd.DataFrame, both: pd.DataFrame, season: int) -> float:
    naive = history.groupby("series").value.diff(season).abs().groupby(history.series).mean()
    errors = (both.value - both.value_found).abs() / both.series.map(naive)
    return errors.mean(skipna=False)


def row(path: Path, python: str, flags: list[str], scratch: Path) -> list[str]:
    name = path.name.removesuffix("_history.csv.gz")
    history, future = pd.read_csv(path), pd.read_csv(path.with_name(f"{name}_future.csv.gz"))
    season, horizon = SEASONS[name.rpartition("_")[2]], future.series.value_counts().max()

    def beside(forecast: Path) -> pd.DataFrame:
        found = pd.read_csv(forecast)
        return future.merge(found, "left", ["series", "time"], suffixes=("", "_found"))

    given = [f"--data={path}", f"--season={season}", f"--horizon={horizon}", *flags]
    given += ["--series=series", "--target=value", f"--out={scratch}/run"]
    seconds = own(scratch, "forecast", *given)["seconds"]
    both = beside(scratch / "run/forecast.csv")
    cells = [name, f"{mase(history, both, season):.3f}", f"{seconds:.1f}", "", "", ""]
    if len(bounds := both.filter(like="value_q").T) > 1:
        cells[3] = f"{both.value.between(bounds.iloc[0], bounds.iloc[-1]).mean():.3f}"
    if python:
        start, out = time.perf_counter(), scratch / "peer.csv"
        command = [python, HERE / "peers/auto_ets.py", path, str(season), str(horizon), out]
        subprocess.run(command, check=True, env=environment(True))
        cells[5] = f"{time.perf_counter() - start:.1f}"
        cells[4] = f"{mase(history, beside(out), season):.3f}"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default="", help="a Python with statsforecast, for AutoETS")
    options, flags = parser.parse_known_args()
    print("| set | MASE | seconds | coverage | AutoETS | seconds |\n|---|--:|--:|--:|--:|--:|")
    for path in sorted(options.folder.resolve().glob("*_history.csv.gz")):
        with tempfile.TemporaryDirectory() as scratch:
            print("|", " | ".join(row(path, options.python, flags, Path(scratch))), "|", flush=True)


if __name__ == "__main__":
    main()
