"""Settings of every run, and of training by gradient descent."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, Self

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.settings import Settings, auto, setting
from seqjax.base.user_code import is_user_code

_ADAM = ("beta1", "beta2", "epsilon")
# Each optimizer's default learning rate, and the settings that only some optimizers read.
OPTIMIZERS = {
    "sgd": (0.1, ()),
    "momentum": (0.03, ("momentum", "nesterov")),
    "rmsprop": (0.001, ("rho", "epsilon")),
    "adam": (0.003, _ADAM),
    "adamw": (0.003, (*_ADAM, "weight_decay")),
    "muon": (0.01, (*_ADAM, "weight_decay")),
    "lion": (0.001, ("beta1", "beta2", "weight_decay")),
    "lamb": (0.02, (*_ADAM, "weight_decay")),
    "adagrad": (0.3, ("epsilon",)),
    "adafactor": (0.02, ()),
}
_USERS_OWN = 0.003, ()


class RunConfig(Settings):
    title = "Run"
    # Each score that can choose an epoch or rank runs, with "higher" or "lower" for the better.
    metrics: ClassVar[Mapping[str, str]] = {}

    data: str = setting("", "A file, or the name of a data set.")
    model: str = setting("", "The model.")
    metric: str | None = setting(None, "The score that chooses the epoch and ranks runs.")
    encoding: str = setting("utf-8", "Encoding of the data file, such as cp874 or gb18030.")
    init_from: str = setting("", "Start from this run's weights, with its architecture.")
    out: str = setting("", "The run folder. Without it, a new one is made under runs/.")
    overwrite: bool = setting(False, "Replace the run in --out rather than carry it on.")
    seed: int = setting(0, "Seed of the weights, batches and dropout.", at_least=0, below=2**31)
    tensorboard: bool = setting(False, "Also write the curves for TensorBoard, in the run folder.")
    profile: bool = setting(False, "Also write a profiler's trace of a few steps there.")

    def check(self) -> None:
        super().check()
        if self.metric and self.metrics and self.metric not in self.metrics:
            raise UserError(f"--metric={self.metric}: choose one of {listing(self.metrics)}.")

    def deciding(self, *usual: str) -> list[str]:
        """The scores that choose and rank, with --metric first."""
        return list(dict.fromkeys([self.metric, *usual] if self.metric else usual))

    def higher_is_better(self) -> list[str]:
        return [name for name, better in self.metrics.items() if better == "higher"]


class MachineConfig(Settings):
    """Not part of a run: one may be carried on, or used, on any machine."""

    title = "Machine"

    device: str | None = setting(
        None, "Stop unless there is one of this kind.", choices=("cpu", "gpu", "tpu")
    )
    distributed: bool = setting(False, "Join the other hosts of a cluster that JAX can detect.")
    coordinator: str = setting("", "Or join the hosts that meet at this HOST:PORT of host 0.")
    hosts: int | None = setting(None, "With --coordinator: how many there are.", at_least=1)
    host: int | None = setting(None, "With --coordinator: this one's number, from 0.", at_least=0)

    def check(self) -> None:
        given = [bool(self.coordinator), self.hosts is not None, self.host is not None]
        if any(given) and not (all(given) and (self.host or 0) < (self.hosts or 0)):
            raise UserError("Give all of --coordinator=HOST:PORT, --hosts=N and --host, below N.")


class OptimizerConfig(Settings):
    title = "Training"

    optimizer: str = setting("adamw", f"{', '.join(OPTIMIZERS)}, or your own as FILE.py:NAME.")
    learning_rate: float = auto(
        "The highest learning rate. By optimizer: "
        + ", ".join(f"{name} {rate}" for name, (rate, _) in OPTIMIZERS.items())
        + ".",
        above=0,
    )
    momentum: float = setting(0.9, "momentum: decay of the velocity.", at_least=0, below=1)
    nesterov: bool = setting(False, "momentum: use Nesterov's form.")
    rho: float = setting(0.9, "rmsprop: decay of the mean square.", at_least=0, below=1)
    beta1: float = setting(0.9, "Adam and its kin: decay of the mean.", at_least=0, below=1)
    beta2: float = auto(
        "Their decay of the mean square; 0.999, for lion 0.99.", at_least=0, below=1
    )
    epsilon: float = setting(1e-7, "Guards the optimizer's division.", above=0)
    weight_decay: float = auto(
        "Decay of the matrices; by the task and the data's size.", at_least=0
    )
    schedule: str = setting(
        "cosine",
        "cosine and linear warm up, then fall to zero at the last epoch. plateau halves the rate "
        "after two epochs without a better validation score.",
        choices=("constant", "cosine", "linear", "plateau"),
    )
    warmup_steps: int = auto("cosine, linear: steps of warm-up; 5% of all.", at_least=0)
    clip_norm: float = setting(1.0, "Largest gradient norm. 0 turns clipping off.", at_least=0)
    average: float = setting(
        0.995,
        "Validate and keep a moving average of the weights, with this decay. 0 turns it off.",
        at_least=0,
        below=1,
    )
    precision: str | None = setting(
        None,
        "Precision of matrix products. By default, the device's.",
        choices=("float32", "bfloat16"),
    )
    batch_size: int = auto("Examples in a step, over all devices.", at_least=1, at_most=2**20)
    epochs: int = auto("The most epochs to train.", at_least=1, at_most=10**6)
    steps_per_epoch: int = auto("Batches in an epoch. With --epochs, a full pass.", at_least=1)
    patience: int = auto(
        "Stop after this many epochs without a better validation score; half of --epochs, and "
        "at least 5. 0 turns early stopping off.",
        at_least=0,
    )

    def check(self) -> None:
        super().check()
        if self.optimizer not in OPTIMIZERS and not is_user_code(self.optimizer):
            raise UserError(
                f"--optimizer={self.optimizer}: choose one of {listing(OPTIMIZERS)}, or "
                f"FILE.py:NAME.{suggestion(self.optimizer, OPTIMIZERS)}"
            )

    def unused(self) -> dict[str, str]:
        foreign = {name for _, names in OPTIMIZERS.values() for name in names}
        foreign -= set(OPTIMIZERS.get(self.optimizer, _USERS_OWN)[1])
        unused = dict.fromkeys(foreign, f"--optimizer={self.optimizer}")
        if self.schedule not in ("cosine", "linear"):
            unused["warmup_steps"] = f"--schedule={self.schedule}"
        return super().unused() | unused

    def sized_for(self, examples: int, batch_size: int, steps: int) -> Self:
        """Fills in the amount of training, from a task's default batch size and total steps."""
        batch_size = min(self.batch_size or batch_size, examples)
        full_pass = -(-examples // batch_size)
        # Left to us, an epoch of a large data set is cut short, to validate often enough.
        default_length = full_pass if self.epochs else max(steps // 10, 1)
        length = min(self.steps_per_epoch or default_length, full_pass)
        epochs = self.epochs or min(max(round(steps / length), 1), 200)
        return dataclasses.replace(
            self, batch_size=batch_size, steps_per_epoch=length, epochs=epochs
        ).filled(
            learning_rate=OPTIMIZERS.get(self.optimizer, _USERS_OWN)[0],
            beta2=0.99 if self.optimizer == "lion" else 0.999,
            # Weights then fade over about one pass, so small data is held back the most.
            weight_decay=min(round(300 / full_pass, 4), 1),
            warmup_steps=epochs * length // 20,
            patience=max(epochs // 2, 5),
        )
