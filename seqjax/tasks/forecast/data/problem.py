"""From a file to a job that has passed every check."""

import dataclasses
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.settings import spell
from seqjax.base.terminal import count
from seqjax.data.config import PARTS
from seqjax.data.memory import release_memory
from seqjax.data.tables.reading import Data, read_table
from seqjax.data.tables.table import Table
from seqjax.data.times.clock import Clock
from seqjax.data.times.reading import read_times
from seqjax.tasks import task
from seqjax.tasks.forecast.config import BASELINES, UNIVARIATE, ForecastConfig
from seqjax.tasks.forecast.data import defaults, roles
from seqjax.tasks.forecast.data.calendar import cycles_to_learn
from seqjax.tasks.forecast.data.columns import Column, Number, events_in, fit_column
from seqjax.tasks.forecast.data.dataset import Dataset, build_dataset
from seqjax.tasks.forecast.data.fitted import Fitted
from seqjax.tasks.forecast.data.panel import Grid, Panel, arrange
from seqjax.tasks.forecast.data.resampling import resampled
from seqjax.tasks.forecast.data.seen import Seen
from seqjax.tasks.forecast.data.wide import in_long_form
from seqjax.tasks.forecast.data.windows import Geometry, origins_between
from seqjax.training.memory import require_memory_for_network

_PART_NAMES = {"train": "training", "valid": "validation", "test": "test"}


class Refit(NamedTuple):
    """The same data, with every row a training row."""

    dataset: Dataset
    fitted: Fitted
    origins: np.ndarray


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[ForecastConfig]):
    dataset: Dataset
    fitted: Fitted
    bounds: np.ndarray
    origins: dict[str, np.ndarray]
    refit: Refit | None

    @property
    def scored_on(self) -> str:
        """Equal for two runs if they are scored on the same windows of the same targets."""
        config, geometry = self.config, self.dataset.geometry
        what = (
            self.hashes["data"],
            config.target,
            config.series,
            config.time,
            geometry.horizon,
            geometry.rate,
            *[(config.every, config.aggregate, config.fill)]
            * bool(config.every or config.fill != "none"),
        )
        # Gaps are ignored here, since `single` loses other windows to them than the rest do.
        starts, every = self.dataset.starts, np.ones(len(self.dataset.truth), bool)
        parts = (
            origins_between(geometry, starts, self.bounds[i], self.bounds[i + 1], every)
            for i in (1, 2)
        )
        where = b"".join(origins.tobytes() for origins in parts)
        return hashlib.sha256(repr(what).encode() + where).hexdigest()[:16]


def read(config: ForecastConfig, data: Data) -> Table:
    return read_table(data, config.encoding, config.decimal, keys=config.series)


def prepare(config: ForecastConfig, table: Table) -> Problem:
    config, table = in_long_form(config, table)
    config, repaired = roles.resolve_roles(config, table), list(table.notes)
    config = config.filled(fill="0" if config.aggregate == "sum" else "none")
    panel = panel_of(config, table, None, repaired)
    config = config.filled(
        opening_times=panel.clock.has_opening_times, time_format=panel.times.spelling
    )
    grid = panel.grid()
    config, bounds = defaults.fill_windows(config, grid)
    left_out: list[str] = []
    if config.features is None and not config.independent:
        features, left_out = roles.choose_features(config, grid, grid.before(bounds[1]))
        config = config.filled(features=features)
    config = config.filled(features=())
    sizes = Geometry(config.lookback, config.horizon, config.sampling_rate, padded=config.padding)
    _require_rows(config, table, sizes, bounds)
    if config.init_from:
        bounds[2] = _first_unseen_test_step(config, grid, bounds, repaired)

    grid = panel.grid(ahead=sizes.reach)
    del panel
    release_memory()
    cycles = cycles_to_learn(grid.clock, int(bounds[1].max())) if config.calendar else []
    dataset, fitted = _fitted_on(bounds[1], bounds[2], config, grid, cycles, repaired)
    origins = {"train": dataset.training_origins(bounds[1])}
    origins |= {
        part: dataset.scored_origins(*bounds[i : i + 2]) for i, part in enumerate(PARTS) if i
    }
    for part in (part for part in PARTS if not len(origins[part])):
        raise UserError(
            f"{table.name} has no {_PART_NAMES[part]} window with a target value to forecast. "
            "Look for a long gap or a mistyped time, or change --split."
        )
    config = defaults.fill_training(config, len(origins["train"]))
    notes = _account(config, dataset, table.name, left_out, repaired)
    notes += _unscored(dataset, origins)
    config = defaults.fill_scoring(config, dataset, notes)
    if config.model not in BASELINES:
        require_memory_for_network(config, 1, config.lookback // config.patch)
    refit = None
    if config.refit and config.model not in UNIVARIATE:
        whole, everything = _fitted_on(grid.lengths, grid.lengths, config, grid, cycles, [])
        whole = dataclasses.replace(whole, config=config)
        refit = Refit(whole, everything, whole.training_origins(grid.lengths))
    dataset = dataclasses.replace(dataset, config=config)
    return Problem(config, {"data": table.digest}, notes, dataset, fitted, bounds, origins, refit)


def _fitted_on(
    ends: np.ndarray,
    seen: np.ndarray,
    config: ForecastConfig,
    grid: Grid,
    cycles: list[str],
    notes: list[str],
) -> tuple[Dataset, Fitted]:
    """Learns each column from a series' first `ends` steps. Choices rest on its first `seen`."""
    span = Geometry(config.lookback, config.horizon, config.sampling_rate).span
    # A series with hardly any training rows is scaled by its first window, which is never scored.
    training = grid.before(
        np.maximum(ends, np.minimum(1 if config.padding else span, grid.lengths))
    )
    nowhere = np.zeros(len(training), bool)
    ahead = [fit_column(name, grid, training, nowhere, config) for name in config.future]
    events = events_in(ahead, grid, config)
    late = {name: _first_values(grid, name, training, span) for name in config.target}
    columns = [fit_column(n, grid, training | late[n], events, config) for n in config.target]
    features = [fit_column(name, grid, training, nowhere, config) for name in config.features]
    numbers = [column for column in features if isinstance(column, Number)]
    columns += [number for number in numbers if not number.is_static]
    columns += [column for column in features if not isinstance(column, Number)]
    columns += ahead + [number for number in numbers if number.is_static]
    if config.init_from:
        columns, cycles = _as_in(Fitted.load(Path(config.init_from)), columns)
    dataset = build_dataset(config, grid, columns, cycles, notes)
    dataset.resident.observed[~grid.before(ends)] = False
    for place, (name, first) in enumerate(late.items()):
        if first.any():
            dataset.truth[first, place] = np.nan
            notes.append(f"{name} starts after the training rows, so its first values scale it")
    learned = Seen.of(grid, config.target[0], seen)
    return dataset, Fitted(grid.clock, cycles, grid.names, columns, learned)


def _unscored(dataset: Dataset, origins: dict[str, np.ndarray]) -> list[str]:
    scored = (len(np.unique(dataset.resident.series[origins[part]])) for part in PARTS[1:])
    valid, test = (len(dataset.names) - number for number in scored)
    lacking = f"{valid:,} series have no validation window and {test:,} no test window"
    return [f"For want of rows, {lacking}. All are forecast."] if valid or test else []


def _first_unseen_test_step(
    config: ForecastConfig, grid: Grid, bounds: np.ndarray, notes: list[str]
) -> np.ndarray:
    """In each series, past what the run of --init_from has learned from."""
    run = Fitted.load(Path(config.init_from))
    seen = run.seen.steps(grid, config.target[0], run.index_of(grid.names), not grid.times.dated)
    first = seen.clip(bounds[2], bounds[3])
    if moved := int((first - bounds[2]).sum()):
        if (bounds[3] - first < config.horizon * config.sampling_rate).all():
            raise UserError("--init_from has learned from the test rows. Add later rows.")
        notes.append(f"{count(moved, 'test row')} that --init_from has learned moved to validation")
    return first


def _as_in(run: Fitted, columns: list[Column]) -> tuple[list[Column], list[str]]:
    """A run's weights need its categories and its calendar. Numbers are scaled anew."""
    if list(map(type, run.columns)) != list(map(type, columns)):
        raise UserError(f"--init_from needs columns like {listing(c.name for c in run.columns)}.")
    pairs = zip(run.columns, columns, strict=True)
    return [new if isinstance(new, Number) else old for old, new in pairs], run.cycles


def _first_values(grid: Grid, target: str, training: np.ndarray, most: int) -> np.ndarray:
    """Of a target that has none in training. They set its scale, and are not scored."""
    present = ~np.isnan(grid.numbers(target))
    counts = present.cumsum()
    is_first = counts - (counts - present)[grid.starts][grid.series] <= most
    return present & is_first & ~(present & training).any()


def panel_of(config: ForecastConfig, table: Table, clock: Clock | None, notes: list[str]) -> Panel:
    times = None
    if config.time:
        times = read_times(
            table, config.time, config.time_format, config.timezone, not clock, config.series
        )
        notes += times.notes
        release_memory()
    if config.every or config.aggregate:
        table, times = resampled(config, table, times, notes)
    keys = (*(config.time or ()), *config.series)
    compared = [
        c
        for c in table.columns
        if c in config.target or not (c in keys or roles.is_counter(table, c))
    ]
    return arrange(table, times, config, compared, clock, notes)


def _require_rows(
    config: ForecastConfig, table: Table, sizes: Geometry, bounds: np.ndarray
) -> None:
    lengths = np.diff(bounds, axis=0).max(axis=1)
    horizon = sizes.reach - sizes.rate + 1
    # Padding serves series that are short. It cannot make up for a lookback that none has.
    is_padded = sizes.padded and sizes.span <= bounds[3].max()
    training = sizes.reach + (sizes.rate if is_padded else sizes.span)
    for part, length, need in zip(PARTS, lengths, (training, horizon, horizon), strict=True):
        if length < need:
            flags = (
                f"--lookback={sizes.lookback} and " * (part == "train")
                + f"--horizon={sizes.horizon}"
            )
            folds = f" and --folds={config.folds}" * bool(config.folds)
            raise UserError(
                f"{table.name} is too short: with --split={spell(config.split)}{folds} its "
                f"{_PART_NAMES[part]} part has {count(length, 'row')}, and a window with {flags} "
                f"needs {need:,}. Use shorter windows, another split or more rows."
            )


def _account(
    config: ForecastConfig, dataset: Dataset, name: str, left_out: list[str], repaired: list[str]
) -> list[str]:
    """What was inferred and what was repaired, a line each."""
    steps = int(dataset.lengths.sum())
    found = [count(steps, "step") + (f" in {len(dataset.names):,} series" if config.series else "")]
    spelling = f" ({config.time_format})" if "%" in (config.time_format or "") else ""
    timed = f"time from {listing(config.time or ())}{spelling}, {dataset.clock}"
    found += [timed if config.time else "no time column, so rows are taken in order"]
    found += [f"season {config.season}", f"target {listing(config.target)}"]
    found += [f"inputs {listing(config.features)}"] if config.features else []
    found += [f"known in advance {listing(config.future)}"] if config.future else []
    if missing := steps * len(config.target) - int((~np.isnan(dataset.truth)).sum()):
        repaired = [
            *repaired,
            f"{count(missing, 'missing target value')}, neither trained on nor scored",
        ]
    lines = [f"{name}: {'; '.join(found)}."]
    lines += [f"Not used: {listing(left_out)}."] if left_out else []
    return lines + ([f"Repaired: {'; '.join(repaired)}."] if repaired else [])
