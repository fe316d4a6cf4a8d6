"""A task in a few lines: a config, arrays for the three splits, a model, a loss and its metrics."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Array, Float

from seqjax.base.errors import UserError
from seqjax.base.settings import setting
from seqjax.base.terminal import note
from seqjax.cells.config import BUILT_IN, require_model
from seqjax.data.config import PARTS
from seqjax.layers.config import NetworkConfig
from seqjax.report.example_scores import OWN, of_groups
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.tables import ResultTable
from seqjax.tasks.task import Input, Network, Problem, Task
from seqjax.training import batches, checkpoints
from seqjax.training.config import OptimizerConfig, RunConfig
from seqjax.training.inference import Inference
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.step import LossFn
from seqjax.training.weights import Weights, by_name, count_parameters

_BATCH_SIZE, _STEPS = 64, 2000


class TaskConfig(OptimizerConfig, NetworkConfig, RunConfig):
    """What a user's task adds its own settings to."""

    model: str = setting("gru", f"{', '.join(BUILT_IN)}, or your own as FILE.py:NAME.")

    def check(self) -> None:
        super().check()
        require_model(self.model, BUILT_IN)


class Batch(NamedTuple):
    inputs: Any
    targets: Any
    # 1 for an example, and 0 for the padding that fills up the last batch.
    weights: Float[Array, " batch"]


@dataclasses.dataclass(frozen=True)
class Metric:
    # From the model's outputs for a whole split and its targets, as NumPy arrays.
    score: Callable[[Any, Any], float]
    higher_is_better: bool = dataclasses.field(kw_only=True)


def array_task(
    config: type[TaskConfig],
    *,
    data: Callable[[Any], Mapping[str, tuple[Any, Any]]],
    model: Callable[[Any, nnx.Rngs], nnx.Module],
    loss: LossFn,
    metrics: Mapping[str, Metric],
) -> Task:
    """`data(config)` gives inputs and targets for train, valid and test, each an array or a tree of
    them. `model(config, rngs)` maps inputs to outputs. The first metric chooses the epoch.
    """
    better = {name: "higher" if m.higher_is_better else "lower" for name, m in metrics.items()}
    declared = type(config.__name__, (config,), {"metrics": better})
    return Task(
        config=declared, source=_ArrayTask(data, model, loss, metrics), summary=config.__doc__ or ""
    )


@dataclasses.dataclass(frozen=True)
class _Arrays(Problem):
    splits: dict[str, tuple[Any, Any]]


@dataclasses.dataclass(frozen=True)
class _ArrayTask:
    data: Callable
    model: Callable
    loss: LossFn
    metrics: Mapping[str, Metric]
    FILES = ()

    @property
    def Predictor(self) -> Callable:
        return functools.partial(_Predictor, self)

    def read(self, config: TaskConfig, data: Any) -> None:
        """Any setting may change the data, so it is made in `prepare`."""

    def splits(self, config: TaskConfig) -> dict[str, tuple[Any, Any]]:
        # The seeds of an ablation must share their data.
        splits = jax.tree.map(np.asarray, dict(self.data(config.replaced({"seed": 0}))))
        for part in PARTS:
            sizes = {len(array) for array in jax.tree.leaves(splits.get(part))}
            if len(sizes) != 1 or 0 in sizes or len(splits[part]) != 2:
                raise UserError(f'The data needs "{part}": (inputs, targets), of one length.')
        return splits

    def prepare(self, config: TaskConfig, source: None) -> _Arrays:
        splits = self.splits(config)
        train, valid, test = (len(jax.tree.leaves(splits[part])[0]) for part in PARTS)
        config = config.filled(weight_decay=0.01).sized_for(train, _BATCH_SIZE, _STEPS)
        notes = [f"Examples: {train:,} to train, {valid:,} to validate, {test:,} to test."]
        return _Arrays(config, {"data": _digest(splits)}, notes, splits)

    def make_model(self, problem: _Arrays) -> nnx.Module:
        return self.model(problem.config, nnx.Rngs(problem.config.seed))

    def preview(self, problem: _Arrays, count: int) -> Iterator[ResultTable]:
        arrays = by_name(dict(zip(["inputs", "targets"], problem.splits["train"], strict=True)))
        for example in zip(*(array[:count] for array in arrays.values()), strict=True):
            rows = [
                [
                    name,
                    str(np.shape(a)),
                    " ".join(np.array2string(np.asarray(a), precision=3, threshold=30).split()),
                ]
                for name, a in zip(arrays, example, strict=True)
            ]
            yield ResultTable(["array", "shape", "values"], rows)

    def train(self, problem: _Arrays, folder: Path) -> Outcome:
        config, splits = problem.config, problem.splits
        model = self.make_model(problem)
        start_from_run(model, config.init_from)
        note(f"Model: {config.model}; {count_parameters(model):,} parameters.")

        def validate(weights: Weights) -> dict[str, float]:
            return self.scores(Inference(model, weights), splits["valid"], config)

        examples = np.arange(len(jax.tree.leaves(splits["train"])[0]))
        training = batches.shuffled(tuple(splits["train"]), _gather, examples, config)
        end = train_model(model, self.loss, training, config, folder, validate)
        best, metric = Inference(model, end.best), config.deciding(*self.metrics)[0]
        pairs = {p: (best(splits[p][0], config.batch_size), splits[p][1]) for p in HELD_OUT}
        return Outcome(
            scores={part: self._scores(*pairs[part], config) for part in HELD_OUT},
            ranked_by=[metric],
            scored_on=_digest([splits[part] for part in HELD_OUT])[:16],
            example_scores={(p, OWN, metric): self._by_group(pairs[p], metric) for p in HELD_OUT},
            parameters=count_parameters(model),
            progress=end.progress,
        )

    def scores(self, inference: Inference, split: tuple, config: TaskConfig) -> dict[str, float]:
        return self._scores(inference(split[0], config.batch_size), split[1], config)

    def _scores(self, outputs: Any, targets: Any, config: TaskConfig) -> dict[str, float]:
        names = config.deciding(*self.metrics)
        return {name: float(self.metrics[name].score(outputs, targets)) for name in names}

    def _by_group(self, pair: tuple, metric: str) -> np.ndarray:
        def score(rows: np.ndarray) -> float:
            try:
                return self.metrics[metric].score(*jax.tree.map(lambda array: array[rows], pair))
            except Exception:  # A user's metric may need all the examples, and fail in any way.
                return np.nan

        return of_groups(score, len(jax.tree.leaves(pair)[0]))


class _Predictor:
    """`data` is the inputs themselves, or a value of --data, of which the test split is taken."""

    def __init__(self, task: _ArrayTask, config: TaskConfig, folder: Path) -> None:
        self.task, self.config = task, config
        self.inference = Inference(
            task.model(config, nnx.Rngs(0)), checkpoints.best_weights(folder)
        )

    def predict(self, data: Any) -> Any:
        if data is not None and not isinstance(data, str | Path):
            return self.inference(jax.tree.map(np.asarray, data), self.config.batch_size)
        outputs = jax.tree.leaves(self.inference(self._test(data)[0], self.config.batch_size))
        note(f"These are the {len(outputs[0]):,} examples of the test split.")
        return pd.DataFrame(np.hstack([a.reshape(len(a), -1) for a in outputs])).add_prefix(
            "output"
        )

    def evaluate(self, data: Any) -> dict[str, float]:
        return self.task.scores(
            self.inference, data if isinstance(data, tuple) else self._test(data), self.config
        )

    def network(self, model: Any, length: int) -> Network:
        example = jax.tree.map(lambda array: array[:1], self._test(None)[0])
        named, tree = by_name({"inputs": example}), jax.tree.structure(example)
        inputs = {
            n: Input(a.shape[1:], a.dtype, "As data(config) gives it.") for n, a in named.items()
        }
        outputs = dict.fromkeys(
            by_name({"outputs": jax.eval_shape(lambda: model(example))}), "The model's."
        )
        return Network(
            lambda *arrays: jax.tree.leaves(model(jax.tree.unflatten(tree, arrays))),
            inputs,
            outputs,
            {},
        )

    def _test(self, data: Any) -> tuple:
        return self.task.splits(self.config.replaced({"data": data or self.config.data}))["test"]


def _gather(data: tuple, examples: Array) -> Batch:
    inputs, targets = jax.tree.map(lambda array: array[examples], data)
    return Batch(inputs, targets, (examples >= 0).astype(np.float32))


def _digest(arrays: Any) -> str:
    parts = (repr(a.shape).encode() + a.tobytes() for a in jax.tree.leaves(arrays))
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
