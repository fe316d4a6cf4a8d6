"""Settings that follow from the data's frequency and size. Only training rows are looked at."""

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError, listing
from seqjax.data.times.clock import DAY, HOUR, SECOND, WEEK, Clock
from seqjax.data.times.reading import MINUTE
from seqjax.tasks.forecast.config import BASELINES, ForecastConfig
from seqjax.tasks.forecast.data.dataset import Dataset
from seqjax.tasks.forecast.data.panel import Grid
from seqjax.tasks.forecast.data.windows import fold_bounds, split_bounds

_RECURRENT_STEPS = 16
_LONGEST_DEFAULT_HORIZON = 144
# With a long season the lookback is three of them, or as many as fit in this, but at least one.
_LONG_LOOKBACK = 700


def fill_windows(config: ForecastConfig, grid: Grid) -> tuple[ForecastConfig, np.ndarray]:
    """Also gives the bounds of each series' parts, which depend on the horizon."""
    rate = config.sampling_rate or _sampling_rate(config.sampling_interval, grid.clock)

    def split(horizon: int) -> np.ndarray:
        least = horizon * rate * (config.padding is not False)
        bounds = split_bounds(config.split, grid.lengths, least)
        if config.folds and config.fold:
            return fold_bounds(bounds, config.folds, config.fold, horizon * rate)
        return bounds

    # Folds must agree in their horizon, so it follows from the split that they come from.
    if config.folds and not config.horizon:
        plain = fill_windows(config.replaced({"folds": None, "fold": None}), grid)[0]
        config = config.filled(horizon=plain.horizon)
    bounds = split(config.horizon or 0)
    # The typical series is the one that the middle training row belongs to.
    sizes = np.diff(bounds, axis=0)[:, np.argsort(bounds[1], kind="stable")]
    train, valid, test = sizes[:, np.searchsorted(np.cumsum(sizes[0]), sizes[0].sum() / 2)].tolist()
    history = _training_values(config, grid, bounds[1])
    season = config.season or _calendar_season(grid.clock, train) or _measured_season(history)
    config = config.filled(season=season, sampling_rate=rate)
    config = config.filled(long_season=_long_season(grid.clock, season, history))
    cycle = max(season // rate, 1)

    usual = 12 if cycle == 1 else cycle * 2 if cycle < 12 else min(cycle, _LONGEST_DEFAULT_HORIZON)
    room = min(valid, test) // rate
    # A part given as a few rows is meant to be one horizon; a fraction should hold many windows.
    room = room if config.split[2].isdigit() else room * 2 // 3
    horizon = config.horizon or max(min(usual, room, train // rate // 4), 1)

    wanted = max(6 * cycle if cycle <= 12 else 4 * min(cycle, 48), 2 * horizon, 24)
    if week := config.long_season // rate:
        wanted = max(wanted, week * int(np.clip(_LONG_LOOKBACK // week, 1, 3)))
    is_short = train // rate < 5 * ((config.lookback or wanted) + horizon)
    config = config.filled(horizon=horizon, padding=len(grid.names) > 1 or is_short)
    most = (train // rate - horizon) // 3
    if config.padding:
        # Other series show what a long window is like. A lone one has to show it itself.
        most = max(int(bounds[1].max()) // rate // (1 if len(grid.names) > 4 else 3), 2 * cycle)
        most = min(most, int(grid.lengths.max()) // rate - horizon)
    return _with_lookback(config, max(min(wanted, most), 1), cycle).filled(
        window_scaling=len(grid.names) > 1 or config.padding or _drifts(history)
    ), split(horizon)


def _with_lookback(config: ForecastConfig, wanted: int, cycle: int) -> ForecastConfig:
    """A patch is a season if that leaves a fair number of recurrent steps."""
    lookback = config.lookback or wanted
    patch = max(lookback // _RECURRENT_STEPS, 1)
    if lookback >= 5 * cycle and cycle > 1 and lookback // cycle <= 2 * _RECURRENT_STEPS:
        patch = cycle
    if config.lookback:
        return config.filled(patch=max(p for p in range(1, patch + 1) if lookback % p == 0))
    patch = config.patch or patch
    return config.filled(lookback=max(lookback // patch, 1) * patch, patch=patch)


def fill_scoring(config: ForecastConfig, dataset: Dataset, notes: list[str]) -> ForecastConfig:
    """MAE is least at the median, which is 0 where most values are. MSE is least at the mean."""
    rows = dataset.resident.observed[:, : len(dataset.targets)]
    zeros, counts = (
        np.add.reduceat(m, dataset.starts, dtype=int) for m in (rows & (dataset.truth == 0), rows)
    )
    is_intermittent = np.mean(2 * zeros > counts) >= 0.25
    if is_intermittent and config.loss is None and config.model not in BASELINES:
        notes.append(
            f"{listing(config.target)} is 0 in {zeros.sum() / counts.sum():.0%} of the steps, so "
            "the forecast is its mean (--loss=weighted_mse), not its median."
        )
    config = config.filled(loss="weighted_mse" if is_intermittent else "mae")
    # Unless all values share a unit, the largest series would decide alone. But the scale of a
    # series that has hardly sold says little.
    if is_intermittent and config.loss.endswith("mse"):
        return config.filled(metric="scaled_mse" if config.target[1:] else "rmse")
    return config.filled(metric="scaled_mae" if zeros.size > 1 else "mae")


def fill_training(config: ForecastConfig, windows: int) -> ForecastConfig:
    batch_size = int(np.clip(2 ** np.round(np.log2(windows / 64)), 16, 128))
    steps = int(np.clip(12 * np.sqrt(windows), 600, 6000))
    config = config.filled(hidden=32 if windows < 100_000 else 64)
    # seq2seq would compute them at every step, which takes ten times as long as all the rest.
    config = config.filled(profiles=config.strategy != "seq2seq")
    return config.sized_for(windows, batch_size, steps)


def _sampling_rate(interval: str, clock: Clock) -> int:
    if not interval:
        return 1
    try:
        wanted = pd.Timedelta(interval) / pd.Timedelta(microseconds=1)
    except ValueError as error:
        raise UserError(f"--sampling_interval={interval}: write it as 1h, 30min or 2D.") from error
    if not 0 < clock.duration <= wanted or wanted % clock.duration:
        raise UserError(
            f"--sampling_interval={interval} is no whole number of rows: there is one {clock}. "
            "Give --sampling_rate."
        )
    return round(wanted / clock.duration)


def _training_values(config: ForecastConfig, grid: Grid, ends: np.ndarray) -> list[np.ndarray]:
    """The first target in the training rows of up to 200 series, with its extremes clipped."""
    values = grid.numbers(config.target[0])
    stride = -(-len(ends) // 200)
    pieces = [
        values[start : start + end]
        for start, end in zip(grid.starts[::stride], ends[::stride], strict=True)
    ]
    pieces = [piece for piece in pieces if np.isfinite(piece).sum() >= 6]
    return [piece.clip(*np.nanquantile(piece, [0.01, 0.99])) for piece in pieces]


def _calendar_season(clock: Clock, training_steps: int) -> int | None:
    if clock.open:
        # A day, if all open days have as many rows. Otherwise the whole pattern.
        daily = np.unique_counts(np.array(clock.open) * clock.duration // DAY).counts
        season = int(daily[0]) if daily.min() == daily.max() > 1 else len(clock.open)
    elif clock.unit == "microsecond":
        for cycle in (DAY, HOUR, MINUTE, SECOND):
            steps = round(cycle / clock.step)
            if 2 <= steps <= min(1440, training_steps / 3):
                return steps
        return 1
    elif clock.unit == "month":
        season = 12 // clock.step if 12 % clock.step == 0 else 1
    elif clock.unit == "day":
        season = {1: 7, 7: 52, 14: 26, 28: 13}.get(clock.step, 1)
    else:
        return None
    return season if season < training_steps else 1


def _long_season(clock: Clock, season: int, history: list[np.ndarray]) -> int:
    """A week of days, if values are more alike a week apart than a day more or less apart."""
    days = (
        round(len(clock.open) / season)
        if clock.open and clock.period * clock.duration == WEEK
        else 7
    )
    is_day = clock.unit == "microsecond" and season * clock.duration > HOUR
    if not (is_day or clock.unit == "count" and season >= 24) or days < 2:
        return 0
    history = [values for values in history if len(values) >= 3 * days * season]

    def change(lag: int) -> float:
        changes = (np.nanmean(abs(v[lag:] - v[:-lag])) / (np.nanstd(v) or 1) for v in history)
        return float(np.nansum(list(changes)))

    sooner, week, later = (change((days + more) * season) for more in (-1, 0, 1))
    return days * season if week < 0.9 * min(sooner, later) else 0


def _measured_season(history: list[np.ndarray]) -> int:
    """The first clear peak of the average autocorrelation, or 1."""
    lags = min(int(np.quantile([len(values) for values in history] or [0], 0.75)) // 3, 1500)
    if lags < 3:
        return 1
    curves = []
    for values in history:
        values = np.where(np.isnan(values), np.nanmean(values), values)[-50_000:]
        time = np.arange(len(values))
        rest = values - np.polyval(np.polyfit(time, values, 1), time)
        power = np.fft.irfft(abs(np.fft.rfft(rest, 2 * max(len(rest), lags + 2))) ** 2)[: lags + 2]
        curves.append(power / power[0] if rest.std() > 1e-9 * abs(values).max() else 0 * power)
    curve = np.mean(curves, axis=0)
    rise = curve - np.minimum.accumulate(curve)
    peaks = [k for k in range(2, lags + 1) if curve[k - 1] < curve[k] >= curve[k + 1]]
    peaks = [k for k in peaks if curve[k] > 0.3 and rise[k] > 0.2]
    return next((k for k in peaks if curve[k] > 0.9 * max(curve[peaks])), 1)


def _drifts(history: list[np.ndarray]) -> bool:
    """Whether later windows are likely to lie at levels that training never saw."""
    shifts = []
    for values in history:
        thirds = [third.mean() for third in np.array_split(values[~np.isnan(values)], 3)]
        shifts.append(np.ptp(thirds) / (np.nanstd(values) or 1))
    return bool(shifts) and bool(np.mean(shifts) > 0.5)
