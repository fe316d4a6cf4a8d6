"""Settings of every run, and of training by gradient descent."""

import dataclasses
from typing import Self

from seqjax.errors import UserError
from seqjax.settings import Settings, setting

# Each optimizer's default learning rate, and the settings that only it and its kin read.
OPTIMIZERS = {
    "sgd": (0.1, ()),
    "momentum": (0.03, ("momentum", "nesterov")),
    "rmsprop": (0.001, ("rho", "epsilon")),
    "adam": (0.003, ("beta1", "beta2", "epsilon")),
    "adamw": (0.003, ("beta1", "beta2", "epsilon", "weight_decay")),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(Settings):
    title = "Run"

    data: str = setting("", "A file, or the name of a data set.")
    model: str = setting("", "The model.")
    encoding: str = setting("utf-8", "Encoding of the data file, such as cp874 or gb18030.")
    out: str = setting("", "The run folder. Without it, a new one is made under runs/.")
    overwrite: bool = setting(False, "Replace the run in --out rather than carry it on.")
    seed: int = setting(0, "Seed of the weights, batches and dropout.", at_least=0, below=2**31)
    tensorboard: bool = setting(False, "Also write the curves for TensorBoard, in the run folder.")
    profile: bool = setting(False, "Also write a profiler's trace of a few steps there.")


@dataclasses.dataclass(frozen=True, kw_only=True)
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    title = "Training"

    optimizer: str = setting("adamw", "The optimizer.", choices=tuple(OPTIMIZERS))
    learning_rate: float | None = setting(
        None,
        "The highest learning rate. By optimizer: "
        + ", ".join(f"{name} {rate}" for name, (rate, _) in OPTIMIZERS.items())
        + ".",
        above=0,
    )
    momentum: float = setting(0.9, "momentum: decay of the velocity.", at_least=0, below=1)
    nesterov: bool = setting(False, "momentum: use Nesterov's form.")
    rho: float = setting(0.9, "rmsprop: decay of the mean square.", at_least=0, below=1)
    beta1: float = setting(0.9, "adam, adamw: decay of the mean.", at_least=0, below=1)
    beta2: float = setting(0.999, "adam, adamw: decay of the mean square.", at_least=0, below=1)
    epsilon: float = setting(1e-7, "rmsprop, adam, adamw: guards the division.", above=0)
    weight_decay: float | None = setting(
        None,
        "adamw: decay of the weight matrices; by the task and the size of the data.",
        at_least=0,
    )
    schedule: str = setting(
        "cosine",
        "cosine warms up, then falls to zero at the last epoch. plateau halves the rate after "
        "two epochs without a better validation score.",
        choices=("constant", "cosine", "plateau"),
    )
    warmup_steps: int | None = setting(None, "cosine: steps of warm-up; 5% of all.", at_least=0)
    clip_norm: float = setting(1.0, "Largest gradient norm. 0 turns clipping off.", at_least=0)
    average: float = setting(
        0.995,
        "Validate and keep a moving average of the weights, with this decay. 0 turns it off.",
        at_least=0,
        below=1,
    )
    precision: str | None = setting(
        None,
        "Of the products in training, and for lm and translate after it too; the device's own.",
        choices=("float32", "bfloat16"),
    )
    batch_size: int | None = setting(
        None, "Examples in a step, over all devices.", at_least=1, at_most=2**20
    )
    epochs: int | None = setting(None, "The most epochs to train.", at_least=1, at_most=10**6)
    steps_per_epoch: int | None = setting(
        None, "End an epoch after this many batches. With --epochs, a full pass.", at_least=1
    )
    patience: int | None = setting(
        None,
        "Stop after this many epochs without a better validation score; half of --epochs, and "
        "at least 5. 0 turns early stopping off.",
        at_least=0,
    )

    def unused(self) -> dict[str, str]:
        foreign = {name for _, names in OPTIMIZERS.values() for name in names}
        foreign -= set(OPTIMIZERS[self.optimizer][1])
        unused = dict.fromkeys(foreign, f"--optimizer={self.optimizer}")
        if self.schedule != "cosine":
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
            learning_rate=OPTIMIZERS[self.optimizer][0],
            # Weights then fade over about one pass, so small data is held back the most.
            weight_decay=min(round(300 / full_pass, 4), 1),
            warmup_steps=epochs * length // 20,
            patience=max(epochs // 2, 5),
        )
