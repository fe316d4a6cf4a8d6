"""The results of an ablation or of any runs, as files."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from seqjax import runs
from seqjax.ablation import ranking
from seqjax.ablation.figures import figures
from seqjax.ablation.ranking import Outcome
from seqjax.data.writing import to_csv
from seqjax.errors import UserError
from seqjax.files import write_text
from seqjax.report.page import write_page
from seqjax.terminal import note
from seqjax.training.folder import identity, new_folder


@dataclasses.dataclass(frozen=True)
class Results:
    outcomes: list[Outcome]
    path: Path

    def __str__(self) -> str:
        return "\n\n".join(table.text() for table in ranking.tables(self.outcomes))

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each run: its arm, the varied flags, its seed and its scores."""
        rows = []
        for arm in self.outcomes:
            labels = {"arm": arm.name} | arm.labels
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
                        "status": "ok",
                        **scores,
                        **costs,
                        "run": str(run.path),
                    }
                )
            rows += [labels | {"seed": seed, "status": "diverged"} for seed in arm.diverged]
        flags = dict.fromkeys(["arm", *(flag for arm in self.outcomes for flag in arm.labels)])
        frame = pd.DataFrame(rows)
        return frame[[*flags, *(column for column in frame if column not in flags)]]

    def write(self, title: str, notes: Sequence[str], command: str) -> None:
        tables, rankings = ranking.tables(self.outcomes), ranking.rank(self.outcomes)
        write_text(self.path / "results.csv", to_csv(self.frame))
        write_text(self.path / "results.md", "\n".join(table.markdown() for table in tables))
        write_text(self.path / "results.tex", "\n".join(table.latex() for table in tables))
        plots = [
            dataclasses.replace(
                figure, title=figure.title + f", group {index}" * (len(rankings) > 1)
            )
            for index, ranked in enumerate(rankings, 1)
            for figure in figures(ranked)
        ]
        write_page(self.path / "report.html", title, notes, [*tables, *plots], command)


def compare(paths: Sequence[str | Path], out: str | Path = "") -> Results:
    """Compares the runs in or under these folders. Those that differ only in seed form an arm."""
    arms: dict[tuple, dict[int, runs.Run]] = {}
    for run in _finished_runs(paths):
        key = tuple(item for item in identity(run.record).items() if item[0] != "seed")
        arms.setdefault(key, {}).setdefault(run.config.seed, run)
    groups = [[seeds[seed] for seed in sorted(seeds)] for seeds in arms.values()]
    labels = _labels([dict(key) for key in arms], [group[0] for group in groups])
    outcomes = [
        Outcome(
            " ".join(f"{n}={v}" for n, v in label.items()) or group[0].config.model, label, group
        )
        for label, group in zip(labels, groups, strict=True)
    ]
    results = Results(outcomes, Path(out) if out else new_folder("report"))
    if (results.path / "config.json").exists():
        raise UserError(f"--out={out} is a run, with a report of its own. Give another folder.")
    results.path.mkdir(parents=True, exist_ok=True)
    results.write(
        "seqjax report", [], "\n".join(runs.command(run) for group in groups for run in group)
    )
    return results


def _finished_runs(paths: Sequence[str | Path]) -> list[runs.Run]:
    found = []
    for path in map(Path, paths):
        folders = sorted(record.parent for record in path.rglob("config.json")) or [path]
        found += [runs.load(folder) for folder in folders]
    for run in found:
        if not run.finished:
            note(f"Left out {run.path}: it is not finished.")
    if not any(run.finished for run in found):
        raise UserError("There is no finished run to report on.")
    return [run for run in found if run.finished]


def _labels(settings: list[dict[str, str]], firsts: list[runs.Run]) -> list[dict[str, str]]:
    """The fewest settings that tell the arms apart. Many others only follow from those."""
    names: list[str] = []

    def distinct(chosen: list[str]) -> int:
        return len({tuple(arm.get(name) for name in chosen) for arm in settings})

    for name in dict.fromkeys(
        ["task", "data", "model", *(name for arm in settings for name in arm)]
    ):
        if distinct([*names, name]) > distinct(names):
            names.append(name)

    def shown(name: str, arm: dict[str, str], run: runs.Run) -> str:
        if name not in run.record["hashes"]:
            return arm[name]
        text = Path(getattr(run.config, name)).name or "none"
        hashes = {
            a[name]
            for a, r in zip(settings, firsts, strict=True)
            if Path(getattr(r.config, name, "")).name == text
        }
        return text + f"@{arm[name][-6:]}" * (len(hashes) > 1)

    return [
        {n: shown(n, arm, run) for n in names if n in arm}
        for arm, run in zip(settings, firsts, strict=True)
    ]
