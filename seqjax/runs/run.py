"""A stored run of any task, and what can be done with it."""

import functools
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.base import migration, user_code
from seqjax.base.errors import Unfinished, UserError
from seqjax.base.files import explaining_damage, read_json, require_writable, verify_checksums
from seqjax.base.settings import as_list, with_options
from seqjax.base.terminal import note
from seqjax.data.sources import inputs_of, paths_in
from seqjax.data.texts import read_rows
from seqjax.report.run import score_table
from seqjax.report.tables import ResultTable
from seqjax.runs import best, folder, remote
from seqjax.tasks.table import TASKS, find_task
from seqjax.tasks.task import Task
from seqjax.training import hosts
from seqjax.training.config import RunConfig

_INSTEAD = {"word2vec": ". For its vectors, use: seqjax vectors convert"}


class Run:
    """A run folder. Opening it runs no code, so a user's own is named again, as FILE.py:NAME."""

    def __init__(
        self, path: str | Path, model: str = "", task: str = "", optimizer: str = ""
    ) -> None:
        # Where its user knows it to be. For an address, `path` is a local copy.
        self.place, self._named = (
            os.fspath(path),
            {"task": task, "model": model, "optimizer": optimizer},
        )
        self.path = remote.on_this_disk(self.place)
        self.record = folder.read_record(self.path)
        # Whether this object's own call trained it.
        self.is_new = False
        # Other seeds of it, whose predictions are averaged with its own if the task can do so.
        self.others: list[Run] = []
        name, settings = self.record["task"], self.record["settings"]
        self.task = TASKS.get(name) or Task(name=name, config=RunConfig, source=None)
        options = {
            n: tuple(v) if isinstance(v, list) else v
            for n, v in settings.items()
            if n not in self.task.config.names()
        }
        if options and not self.own_code:
            raise UserError(
                f"{self.place} has a setting {min(options)}, which this seqjax does not know."
            )
        self.config = with_options(self.task.config, tuple(options.items()))(**settings)

    def __repr__(self) -> str:
        return f"Run({self.place!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    @property
    def own_code(self) -> dict[str, str]:
        """The flags that named a user's code."""
        values = self.record["settings"] | {"task": self.record["task"]}
        return {
            flag: values[flag]
            for flag in self._named
            if user_code.is_user_code(values.get(flag, ""))
        }

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        if not self.finished:
            raise Unfinished(self.place)
        with self._reading():
            return migration.metrics(read_json(self.path / "metrics.json"))

    def table(self) -> ResultTable:
        return score_table(self.config.model, self.metrics, self.task.shown)

    def command(self) -> str:
        """The shell command that gives this run again."""
        return self.record.get("command") or folder.command(self.task.name, self.config)

    def predict(self, data: Any = None, **options: Any) -> Any:
        predictor, options = self._predictor, self._checked(options, data, "prompt")
        if "text" not in self.task.options:
            return predictor.predict(data, **options)
        reading = options.pop("encoding"), as_list(options.pop("text", ())), predictor.text_columns
        keep = as_list(options.pop("keep", ()))
        if data is None:
            return predictor.predict(None, **options)
        read = getattr(predictor, "read_rows", read_rows)
        # A translator's longest column may well be the translation.
        texts, kept = read(data, *reading, by_size=self.task.name != "translate", keep=keep)
        result = predictor.predict(texts, **options)
        result = _beside(kept, result) if keep else result
        if isinstance(result, pd.DataFrame) and isinstance(data, pd.Series | pd.DataFrame):
            result.index = data.index
        return result

    def evaluate(self, data: Any = None, **options: Any) -> dict[str, Any]:
        return self._predictor.evaluate(data, **self._checked(options, data))

    def model(self) -> Any:
        """The Flax module with its best weights, in evaluation mode."""
        if not getattr(self._predictor, "inference", None):
            raise UserError(f"{self.place} has no network{_INSTEAD.get(self.task.name, '')}.")
        if self.others:
            note(f"This is the network of seed {self.config.seed} alone.")
        return self._predictor.inference.model()

    @property
    def codec(self) -> Any:
        """Of a language model: `encode(lines)` and `decode(ids)`."""
        if self.task.name != "lm":
            raise UserError(f"Only a run of lm has a codec, not one of {self.task.name}.")
        return self._predictor.codec

    def export(self, out: str | Path, length: int | None = None) -> None:
        """Writes the network to `out`, and a description beside it. Texts have `length` tokens."""
        from seqjax.runs.export import export

        description = Path(f"{out}.json").expanduser()
        for file in (out, description):
            require_writable(str(file), *inputs_of(self.path))
        if description.exists() and b'"trained_with"' not in description.read_bytes():
            raise UserError(f"The description would replace {description}. Give another --out.")
        if length and not hasattr(self.config, "max_length"):
            raise UserError(f"--length has no effect on a run of {self.task.name}. Leave it out.")
        model, length = self.model(), length or getattr(self.config, "max_length", 0)
        network = self._predictor.network(model, length)
        export(network, Path(out).expanduser(), {"trained_with": self.command()})

    def resume(self, data: Any = None, **others: Any) -> Run:
        """Carries on where training stopped. The arguments say where the same files are now."""
        from seqjax.runs import start

        given = {
            name: value for name, value in {"data": data, **others}.items() if value is not None
        }
        for name in given.keys() - {*self.task.inputs, "init_from"}:
            raise UserError(f"A run of {self.task.name} has no --{name}.")
        places = {
            n: getattr(self.config, n) for n in (*self.task.inputs, "init_from") if n not in given
        }
        if self.finished:
            # It may have outlived its files. Those that can be read must be its own.
            is_there = given or places["data"] and all(Path(p).exists() for p in places.values())
            if is_there and start.IN_MEMORY not in places.values():
                self._require_same_data(start.checked(*self._usable(), given)[1])
            note(f"{self.place} is already finished, so nothing was trained or written.")
            return self
        for name, place in places.items():
            if place == start.IN_MEMORY:
                raise UserError(f"{self.path} was trained on {name} in memory. Give it again.")
            if any(
                Path(path).is_absolute() and not Path(path).exists() for path in paths_in(place)
            ):
                raise UserError(f"{place} is gone. Say where it is now, with --{name}.")
        task, config = self._usable(*self._named)
        return start.start(task, config.replaced({"out": self.place}), given)

    def _require_same_data(self, record: dict[str, Any]) -> None:
        if any(record["hashes"][name] != stored for name, stored in self.record["hashes"].items()):
            raise UserError(
                f"{self.place} is finished, and was trained on other data. To use it on this, "
                "give the command predict. To learn from this too, train with --init_from."
            )

    def _checked(self, options: dict[str, Any], data: Any, instead: str = "") -> dict[str, Any]:
        for name in options.keys() - set(self.task.options):
            raise UserError(f"--{name} has no effect on a run of {self.task.name}. Leave it out.")
        if "encoding" not in self.task.options:
            return options
        if data is None and instead not in self.task.options:
            raise UserError("Give the file with --data=FILE.")
        # A new file is read in its own right, whatever the training file's encoding was.
        return {"encoding": "utf-8"} | options

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with explaining_damage(self.place):
                yield
        except Unfinished:
            raise Unfinished(self.place) from None

    @functools.cached_property
    def _predictor(self) -> Any:
        self.task, config = self._usable()
        with self._reading():
            verify_checksums(self.path)
            predictor = self.task.code.Predictor(config, self.path)
        if self.others:
            predictor.average_with([run._predictor for run in self.others])
        if not self.finished:
            note(f"{self.path} is not finished, so these are its best weights so far.")
        return predictor

    def _usable(self, *needed: str) -> tuple[Task, RunConfig]:
        """With the user's code that was named again, if the run was trained with it."""
        own = {f: name for f, name in self.own_code.items() if f in (needed or ("task", "model"))}
        if missing := [f"--{flag}={name}" for flag, name in own.items() if not self._named[flag]]:
            raise UserError(f"{self.path} uses your own code. Name it again: {shlex.join(missing)}")
        named = {flag: name for flag, name in self._named.items() if name}
        for key, found in user_code.fingerprints(named).items():
            if found != self.record["code"].get(key, found):
                flag = key.split()[0]
                raise UserError(
                    f"--{flag}={named[flag]} is not the code that {self.path} was trained with. It "
                    "has changed, or a module that it imports has."
                )
        task = find_task(named.pop("task", self.task.name))
        options = {
            n: v for n, v in vars(self.config).items() if n not in task.config_for(named).names()
        }
        config = with_options(task.config_for(named), tuple(options.items()))
        return task, config(**self.record["settings"] | named)


def load(path: str | Path, model: str = "", task: str = "", optimizer: str = "") -> Run:
    """Opens a stored run, or the best arm of an ablation."""
    return hosts.raise_on_all_hosts(lambda: _opened(os.fspath(path), model, task, optimizer))


def _opened(place: str, *code: str) -> Run:
    path = remote.on_this_disk(place)
    if (path / "config.json").exists() or not (path / best.FILE).exists():
        return Run(place, *code)
    name, paths = best.find(path, place)
    run, *others = (Run(each, *code) for each in paths)
    if hasattr(run.task.source and run.task.code.Predictor, "average_with"):
        run.others = others
    how = (
        f"predictions are the mean of {len(paths)} seeds"
        if run.others
        else f"seed {run.config.seed}"
    )
    note(f"Using the best arm, {name}: {how}.")
    if not getattr(run.config, "refit", True):
        note("It has not learned from the newest rows. For that, ablate or train with --refit.")
    return run


def _beside(kept: pd.DataFrame, result: pd.DataFrame | list[str]) -> pd.DataFrame:
    result = pd.DataFrame({"translation": result}) if isinstance(result, list) else result
    kept = kept.rename(columns=lambda name: f"{name} (input)" if name in result else name)
    return pd.concat([kept.reset_index(drop=True), result], axis=1)
