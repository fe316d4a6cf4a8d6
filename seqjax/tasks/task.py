"""What a task provides. The built-in ones and a user's own are made of the same parts."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seqjax.base import user_code
from seqjax.base.errors import UserError
from seqjax.base.settings import with_options
from seqjax.cells.config import CellConfig
from seqjax.layers.config import NetworkConfig
from seqjax.training.config import RunConfig


@dataclasses.dataclass(frozen=True)
class Problem[Config: RunConfig]:
    """A job that has passed every check. A task adds its data to it."""

    # With every setting resolved.
    config: Config
    # By the name of the input. One may stand for several.
    hashes: dict[str, str]
    # What the user is told before training.
    notes: list[str]


class Input(NamedTuple):
    # Of one example.
    shape: tuple[int, ...]
    dtype: Any
    meaning: str


class Network(NamedTuple):
    """A stored model as a function of plain arrays, for export."""

    # From a batch of each input to a batch of each output.
    call: Callable[..., Sequence[Any]]
    inputs: Mapping[str, Input]
    # What each means.
    outputs: Mapping[str, str]
    # What it takes to make the inputs and to read the outputs, such as a vocabulary.
    tables: dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    # A subclass of RunConfig.
    config: Any
    # A module's name, which is imported only when it is needed, or any object. It has:
    #   read(config, **inputs) -> source
    #   prepare(config, source) -> a Problem
    #   make_model(problem) -> its nnx.Module, if it has one that --model can name
    #   preview(problem, count) -> tables of some training examples, for --dry_run
    #   train(problem, folder) -> a report.outcome.Outcome
    #   Predictor(config, folder), with `predict`, `evaluate`, and if it has a network that can
    #     be used elsewhere, its `inference` and `network(model, length) -> Network`
    #   FILES, the names that it writes in a run folder
    source: Any
    name: str = ""
    summary: str = ""
    # The settings that name its files. From Python they may be the data itself.
    inputs: tuple[str, ...] = ("data",)
    # The other settings that `read` depends on. Runs that agree in both share a read.
    reading: tuple[str, ...] = ()
    # The settings that --init_from takes from its run.
    architecture: tuple[str, ...] = (
        "model",
        "hidden",
        "layers",
        "bidirectional",
        *CellConfig.names(),
    )
    # Those that it takes from a run of lm, if it can start from one.
    from_lm: tuple[str, ...] | None = None
    # Defaults in an ablation, which leaves out what only using a model needs.
    for_ablations: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    # The test scores that a run's table shows, if not all.
    shown: tuple[str, ...] = ()
    # The flags of `predict` and `evaluate` that apply to it.
    options: tuple[str, ...] = ()
    # The files of a run that its user is pointed to.
    results: tuple[str, ...] = ()

    @property
    def code(self) -> Any:
        return importlib.import_module(self.source) if isinstance(self.source, str) else self.source

    @property
    def short_name(self) -> str:
        return Path(self.name.rpartition(":")[0] or self.name).stem

    def config_for(self, *choices: Mapping[str, Any]) -> Any:
        """With a setting for each option of the user's models and optimizers among `choices`."""
        options: dict[str, Any] = {}
        ignored: dict[str, str] = {}
        for flag, name in ((f, str(c.get(f))) for c in choices for f in ("model", "optimizer")):
            if user_code.is_user_code(name):
                made = user_code.load(name)
                taken = user_code.parameters_of(made)
                options |= getattr(made, "options", None) or user_code.options_of(made)
                if "features" in taken:  # A whole network.
                    sized = ["parameters"] if "hidden" in taken else []
                    lacking = [n for n in NetworkConfig.names() if n not in (*taken, *sized)]
                    ignored |= dict.fromkeys(lacking, f"--model={name}")
                if flag == "optimizer" and "learning_rate" not in taken:
                    rates = "learning_rate", "schedule", "warmup_steps"
                    ignored |= dict.fromkeys(rates, f"--optimizer={name}")
        for name in options.keys() & {*RunConfig.names(), "optimizer"}:
            raise UserError(f"An option cannot be named {name}: every run has that flag.")
        return with_options(self.config, tuple(options.items()), tuple(ignored.items()))
