"""ETS and Theta: exponential smoothing, fitted to each series by itself.

Both are one recurrence, which runs over all series and all candidate parameters at once. They are
fitted on the rows up to an origin whenever they are called, so a run stores nothing of them.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from seqjax.tasks.forecast.data.dataset import Dataset

# NaN where a value is missing.
Values = Float[np.ndarray, "time series"]

_ALPHAS = (0.02, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1)
# A fit reads this many rows or seasons, whichever is more, and serves the origins of as many rows.
_HISTORY, _SEASONS, _REFIT_EVERY = 300, 4, 1000
# Few enough that all their candidates stay in the processor's cache.
_SERIES_AT_ONCE = 256


class Parameters(NamedTuple):
    alpha: np.ndarray
    # As shares of what alpha allows, so that every choice is stable.
    beta: np.ndarray
    gamma: np.ndarray
    damping: np.ndarray
    # The first trend, as a share of the slope of the history's least-squares line.
    drift: np.ndarray


class States(NamedTuple):
    """After each row. `seasons` starts with the first season, and so is that much longer."""

    levels: Values
    trends: Values
    seasons: Values
    damping: Float[np.ndarray, " series"]

    def forecast(self, times: np.ndarray, series: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        level, trend = self.levels[times, series, None], self.trends[times, series, None]
        growth = np.cumsum(self.damping[:, None] ** np.arange(1, ahead[-1] + 1), axis=1)
        season = len(self.seasons) - len(self.levels)
        seasonal = self.seasons[times[:, None] + 1 + (ahead - 1) % season, series[:, None]]
        return level + trend * growth[:, ahead - 1][series] + seasonal


def ets(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the trend, the season and the parameters that have the best AIC. Hyndman et al. 2002."""
    return _by_series(_ets, dataset, origins)


def theta(dataset: Dataset, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Simple smoothing of the seasonally adjusted series, which drifts at half the slope of its
    line. Assimakopoulos and Nikolopoulos 2000, in the form of Hyndman and Billah 2003."""
    return _by_series(_theta, dataset, origins)


def _ets(values: Values, history: Values, season: int, *where: np.ndarray) -> np.ndarray:
    trends = (0, 1, 0), (0, 1, 1), (0.05, 0.97, 1), (0.15, 0.9, 1), (0.3, 0.85, 1)
    grid = itertools.product(_ALPHAS, trends, (0, 0.2) if season > 1 else (0,))
    candidates = Parameters(*np.transpose([(a, b, g, phi, d) for a, (b, phi, d), g in grid]))
    profile = _profile(history, season)
    states, cost = _fit(values, history, profile, candidates)
    forecast = states.forecast(*where)
    if not (may_multiply := profile.any(axis=0) & ~(history <= 0).any(axis=0)).any():
        return forecast
    # A season that grows with the level is additive in logarithms.
    values, history = _log(values), _log(history)
    states, log_cost = _fit(values, history, _profile(history, season), candidates)
    multiplies = may_multiply & (log_cost + 2 * np.nansum(history, axis=0) < cost)
    # Near zero, a logarithm's trend is so steep that the forecast can explode.
    logged, (times, series, _) = states.forecast(*where), where
    low, high = np.fmin.reduce(history)[series, None], np.fmax.reduce(history)[series, None]
    is_sane = (abs(logged - (low + high) / 2) < 1.5 * (high - low)) & (logged < high + 2)
    is_sane &= ~np.isnan(values[times, series, None])
    return np.where(
        multiplies[series, None] & is_sane.all(1, keepdims=True), np.exp(logged), forecast
    )


def _theta(values: Values, history: Values, season: int, *where: np.ndarray) -> np.ndarray:
    times, series, ahead = where
    is_positive = ~(history <= 0).any(axis=0)
    factors = np.exp(_profile(_log(history), season) * is_positive)
    values, history = (v / factors[np.arange(len(v)) % season] for v in (values, history))
    candidates = Parameters(*np.transpose([(alpha, 0, 0, 1, 0.5) for alpha in _ALPHAS]))
    states, _ = _fit(values, history, _profile(history, season) * ~is_positive, candidates)
    return states.forecast(*where) * factors[(times[:, None] + ahead) % season, series[:, None]]


def _by_series(
    method: Callable, dataset: Dataset, origins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Origins close together share a fit, which reads no row after the first of them."""
    geometry, season = dataset.geometry, dataset.config.longest_season
    series = dataset.resident.series[origins]
    first = origins[np.searchsorted(series, series)]
    fit_of = np.cumsum(np.diff(first + (origins - first) // _REFIT_EVERY, prepend=-1) > 0) - 1
    point = np.empty((len(origins), len(geometry.steps), geometry.targets))
    cuts = np.searchsorted(fit_of, np.arange(0, fit_of[-1] + 1 + _SERIES_AT_ONCE, _SERIES_AT_ONCE))
    for block in map(slice, cuts, cuts[1:], strict=False):
        _, places, fit = np.unique(fit_of[block], return_index=True, return_inverse=True)
        ends = origins[block][places]
        starts = np.maximum(
            dataset.starts[series[block][places]], ends + 1 - max(_HISTORY, _SEASONS * season)
        )
        times = origins[block] - starts[fit]
        rows = starts + np.arange(times.max() + 1)[:, None]
        for target in range(geometry.targets):
            values = dataset.without_outliers(rows, target)
            history = np.where(rows <= ends, values, np.nan)[: (ends - starts).max() + 1]
            with np.errstate(all="ignore"):
                found = method(values, history, season, times, fit, geometry.steps * geometry.rate)
            # A history without a value has no fit.
            last = dataset.filled[origins[block], target, None]
            point[block, :, target] = np.where(np.isfinite(found), found, last)
    return dataset.bounded(point, origins), dataset.deviations(origins)


def _fit(
    values: Values, history: Values, profile: Values, candidates: Parameters
) -> tuple[States, np.ndarray]:
    """Runs each series' best candidate through its `values`. Also gives that one's AIC."""
    adjusted = history - profile[np.arange(len(history)) % len(profile)]
    time = np.where(np.isnan(history), np.nan, np.arange(len(history))[:, None])
    centred = time - _mean(time)
    slope = np.nan_to_num(_mean(centred * adjusted) / _mean(centred**2))
    is_early = np.cumsum(~np.isnan(history), axis=0) <= 3
    level = _mean(np.where(is_early, adjusted - slope * (time + 1), np.nan))

    every = Parameters(*(column[:, None] for column in candidates))
    squares = sum(step[0] ** 2 for step in _smoothed(history, profile, level, slope, every))
    counts = (~np.isnan(history)).sum(axis=0)
    free = np.sum([every.beta > 0, every.gamma > 0, every.damping < 1, every.drift > 0], axis=0)
    costs = counts * np.log(squares / counts + 1e-30) + 2 * (free + (every.drift > 0))
    best = Parameters(*(column[costs.argmin(axis=0)] for column in candidates))
    _, levels, trends, seasons = map(
        np.stack, zip(*_smoothed(values, profile, level, slope, best), strict=True)
    )
    return States(levels, trends, np.vstack([profile, seasons]), best.damping), costs.min(axis=0)


def _smoothed(
    values: Values, profile: Values, level: np.ndarray, slope: np.ndarray, given: Parameters
) -> Iterator[tuple[np.ndarray, ...]]:
    """Each row's error, and the level, trend and seasonal term after it."""
    trend, seasons = given.drift * slope, list(profile)
    beta, gamma = given.beta * given.alpha, given.gamma * (1 - given.alpha)
    is_present = (~np.isnan(values)).astype(float)
    for time, value in enumerate(np.nan_to_num(values)):
        trend, phase = given.damping * trend, time % len(seasons)
        level = level + trend
        error = (value - level - seasons[phase]) * is_present[time]
        level, trend = level + given.alpha * error, trend + beta * error
        seasons[phase] = seasons[phase] + gamma * error
        yield error, level, trend, seasons[phase]


def _profile(history: Values, season: int) -> Float[np.ndarray, "season series"]:
    """The mean distance from a season's moving average. Zero unless the seasons are alike."""
    if season == 1 or len(history) < 2 * season:
        return np.zeros((season, history.shape[1]))
    sums, counts = (
        np.cumsum(np.pad(part, ((season // 2 + 1, season), (0, 0))), axis=0)
        for part in (np.nan_to_num(history), ~np.isnan(history))
    )
    sums, counts = sums[season:] - sums[:-season], counts[season:] - counts[:-season]
    means, steps = np.where(counts > 0.92 * season, sums / counts, np.nan), len(history)
    # An even season's average lies between two rows.
    rest = history - (means[:steps] + means[1 - season % 2 :][:steps]) / 2
    rest = np.pad(rest, ((0, -steps % season), (0, 0)), constant_values=np.nan)
    profile = np.nan_to_num(_mean(rest.reshape(-1, season, rest.shape[1])))
    # The F test of an analysis of variance by the point in the season.
    count, total = (~np.isnan(rest)).sum(axis=0), _mean(rest**2)
    unexplained = _mean((rest - np.tile(profile, (len(rest) // season, 1))) ** 2)
    ratio = (total - unexplained) / (season - 1) / (unexplained / (count - season) + 1e-30)
    is_seasonal = ratio > 1 + 4 * np.sqrt(2 / (season - 1))
    # A noisy profile is shrunk, as in Miller and Williams 2003.
    return (profile - profile.mean(axis=0)) * np.where(is_seasonal, 1 - 1 / ratio, 0)


def _mean(values: np.ndarray) -> np.ndarray:
    """As `nanmean` over the first axis, without its warning."""
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def _log(values: Values) -> Values:
    return np.log(np.where(values > 0, values, np.nan))
