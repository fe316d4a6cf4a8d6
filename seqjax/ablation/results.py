"""The results of an ablation or of any runs, as files."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.ablation import tables, tuning
from seqjax.ablation.arms import DIVERGED, ArmRuns, fold_of
from seqjax.ablation.figures import figures, tuning_figure
from seqjax.ablation.plan import FINGERPRINTED
from seqjax.ablation.ranking import Ranking, rank
from seqjax.base.errors import UserError, listing
from seqjax.base.files import write_text
from seqjax.base.terminal import note
from seqjax.data.tables.writing import write_table
from seqjax.report.page import is_own_page, write_page
from seqjax.report.tables import ResultTable
from seqjax.runs import best, remote
from seqjax.runs.folder import identity
from seqjax.runs.run import Run, load
from seqjax.runs.workplace import workplace

_FILES = ("report.html", "results.csv", "results.md", "results.tex", "trials.csv", best.FILE)


@dataclasses.dataclass(frozen=True)
class Results:
    arms: list[ArmRuns]
    path: Path
    # Where its user knows it to be. For an address, `path` is a local copy.
    place: str
    searches: Sequence[tuning.Search] = ()

    def __str__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables)

    @functools.cached_property
    def rankings(self) -> list[Ranking]:
        return rank(self.arms)

    @functools.cached_property
    def tables(self) -> list[ResultTable]:
        *others, last = tables.tables(self.arms, self.rankings)
        edges = [remark for search in self.searches for remark in search.remarks()]
        return [*others, dataclasses.replace(last, notes=[*last.notes, *edges])]

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of tuning."""
        return pd.DataFrame(
            {"arm": search.arm.name, "trial": number, **trial.values, "status": trial.state}
            | {f"valid_{search.score}": trial.score, "seconds": trial.seconds}
            for search in self.searches
            for number, trial in enumerate(search.trials, 1)
        )

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each run: its arm, the varied and tuned flags, its seed and its scores."""
        rows, near = [], [arm for ranking in self.rankings for arm in ranking.could_be_best]
        for arm in self.arms:
            labels = _columns(arm)
            for run in arm.runs:
                scores = {
                    f"{p}_{n}": v for p in ("valid", "test") for n, v in run.metrics[p].items()
                }
                scores = {name: v for name, v in scores.items() if not isinstance(v, list | dict)}
                costs = {
                    name: run.metrics[name] for name in ("parameters", "best_epoch", "seconds")
                }
                rows.append(
                    labels
                    | {
                        "seed": run.config.seed,
                        **({"fold": fold_of(run)} if fold_of(run) else {}),
                        "status": "ok",
                        "could_be_best": arm in near,
                        **scores,
                        **costs,
                        "run": run.place.replace(str(self.path), self.place, 1),
                    }
                )
            rows += [labels | {"seed": seed, "status": "diverged"} for seed in arm.diverged]
        flags = dict.fromkeys(["arm", *(flag for arm in self.arms for flag in _columns(arm))])
        frame = pd.DataFrame(rows)
        return frame[[*flags, *(column for column in frame if column not in flags)]]

    def write(self, title: str, notes: Sequence[str], command: str) -> None:
        rankings = self.rankings
        plots = [
            dataclasses.replace(
                figure, title=figure.title + f", group {index}" * (len(rankings) > 1)
            )
            for index, ranked in enumerate(rankings, 1)
            for figure in figures(ranked)
        ]
        shown: list = [*self.tables, tuning_figure(self.searches), *plots]
        write_page(self.path / "report.html", title, notes, shown, command)
        write_table(self.path / "results.csv", self.frame)
        write_text(self.path / "results.md", "\n".join(table.markdown() for table in self.tables))
        label = "tab:" + re.sub("[^A-Za-z0-9]+", "-", Path(self.place).resolve().name).strip("-")
        latex = [
            table.latex(label + f"-{index}" * (len(rankings) > 1))
            for index, table in enumerate(tables.for_a_paper(rankings), 1)
        ]
        write_text(self.path / "results.tex", "\n".join(latex))
        if self.searches:
            write_table(self.path / "trials.csv", self.trials)
        best.save(self.path, {ranking.arms[0].name: _best_runs(ranking) for ranking in rankings})


def _columns(arm: ArmRuns) -> dict[str, Any]:
    """The column "parameters" has the true count."""
    given = {"arm": arm.name, **arm.labels, **arm.tuned}
    return {"parameters_wanted" if name == "parameters" else name: v for name, v in given.items()}


def _best_runs(ranking: Ranking) -> list[Path]:
    """The best arm's seeds, best first. Of its folds, the last has learned from the newest data."""
    runs = [folds[-1] for folds in ranking.arms[0].seeds]
    runs.sort(key=lambda run: ranking.sign * (run.metrics["valid"][ranking.score] or 0))
    return [run.path for run in runs]


def require_place_for_results(path: Path, out: str) -> None:
    """Only earlier results are replaced. They are known by their page, which is written first."""
    if (path / "config.json").exists():
        raise UserError(f"--out={out} is a single run. Give another folder.")
    present = [name for name in _FILES if (path / name).exists()]
    if present and not is_own_page(path / "report.html"):
        raise UserError(f"--out={out} has {listing(present)}, which would be lost. Give another.")


def compare(paths: str | Path | Sequence[str | Path], out: str | Path = "") -> Results:
    """Compares the runs in or under these folders. Those that differ only in seed form an arm."""
    alike: dict[tuple, dict[tuple, Run]] = {}
    for run in _ended_runs([paths] if isinstance(paths, str | os.PathLike) else paths):
        key = tuple(item for item in identity(run.record).items() if item[0] != "seed")
        if run.path.resolve().match(
            f"{FINGERPRINTED}/fold*/seed*"
        ):  # Folds may differ in any default.
            key = (("arm", str(run.path.resolve().parents[1])),)
        alike.setdefault(key, {}).setdefault((run.config.seed, fold_of(run)), run)
    groups = [[seeds[seed] for seed in sorted(seeds)] for seeds in alike.values()]
    firsts = [group[0] for group in groups]
    labels = _labels(firsts, _differences(firsts))
    notes = other_differences(firsts, [name for label in labels for name in label])
    arms = [
        ArmRuns.of(
            " ".join(f"{n}={v}" for n, v in label.items()) or group[0].config.model, label, group
        )
        for label, group in zip(labels, groups, strict=True)
    ]
    commands = "\n".join(run.command() for group in groups for run in group)
    with workplace(str(out), "report") as path:
        require_place_for_results(path, str(out))
        results = Results(arms, path, remote.shown(str(out), path))
        results.write("seqjax report", notes, commands)
    return results


def _ended_runs(places: Sequence[str | Path]) -> list[Run]:
    """Those that are finished, and those of an ablation that diverged."""
    ended = []
    for path in (remote.on_this_disk(os.fspath(place)) for place in places):
        folders = sorted(record.parent for record in path.rglob("config.json"))
        reported = [f for f in folders if not f.match(f"{tuning.FOLDER}/{FINGERPRINTED}")]
        for run in map(load, reported or folders or [path]):
            if run.finished or (run.path / DIVERGED).exists():
                ended.append(run)
            else:
                note(f"Left out {run.path}: it is not finished.")
    if not any(run.finished for run in ended):
        raise UserError("There is no finished run to report on.")
    return ended


def other_differences(firsts: list[Run], named: Sequence[str]) -> list[str]:
    """Says what else sets the arms apart, such as a default that follows a varied flag."""
    unnamed = [name for name in _differences(firsts) if name not in named]
    if unnamed:
        note(line := f"The arms also differ in {listing(unnamed, 30)}.")
    return [line] if unnamed else []


def _differences(firsts: list[Run]) -> list[str]:
    """The settings in which runs differ, where they have an effect."""
    values: dict[str, set[str]] = {name: set() for name in ("task", "data", "model")}
    for run in firsts:
        unused = run.config.unused()
        for name, value in identity(run.record).items():
            if name != "seed" and name not in unused:
                values.setdefault(name, set()).add(value)
    return [name for name in values if len(values[name]) > 1]


def _labels(firsts: list[Run], differing: list[str]) -> list[dict[str, str]]:
    """Settings that a task fills in often just follow from others, so they come only if needed."""
    settings, plain = [identity(run.record) for run in firsts], firsts[0].task.config()
    names = [name for name in differing if getattr(plain, name, "") is not None]

    def distinct(chosen: list[str]) -> int:
        return len({tuple(arm.get(name) for name in chosen) for arm in settings})

    for name in [*differing, *(name for arm in settings for name in arm if name != "seed")]:
        if distinct([*names, name]) > distinct(names):
            names.append(name)

    def file_name(name: str, run: Run) -> str:
        return Path(getattr(run.config, name, run.task.name)).name or "none"

    def shown(name: str, arm: dict[str, str], run: Run) -> str:
        if name not in run.record["hashes"] | run.own_code:
            return arm[name][-6:] if name.endswith(" imports") else arm[name]
        text = file_name(name, run)
        hashes = {
            a.get(name) for a, r in zip(settings, firsts, strict=True) if file_name(name, r) == text
        }
        return text + f"@{arm[name][-6:]}" * (len(hashes) > 1)

    return [
        {n: shown(n, arm, run) for n in names if n in arm}
        for arm, run in zip(settings, firsts, strict=True)
    ]
