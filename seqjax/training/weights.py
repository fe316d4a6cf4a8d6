"""Flax modules taken apart, so that `jax.jit` sees only their arrays, and those arrays by name."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from seqjax.base import migration
from seqjax.base.errors import UserError, listing
from seqjax.layers.variables import FractionDone, Frozen

# By names such as encoder.weights.0.gates.x
Weights = dict[str, Any]
_PRECISIONS = {"float32": "highest", "bfloat16": "bfloat16"}


def with_precision(precision: str | None) -> AbstractContextManager:
    """For the products that are traced inside it. None leaves the device's own."""
    return jax.default_matmul_precision(_PRECISIONS[precision]) if precision else nullcontext()


def split(model: nnx.Module) -> tuple[nnx.GraphDef, dict, dict]:
    """The graphdef, the parameters and the other variables. `merge` fills in the random state."""
    if nnx.state(model, nnx.BatchStat):
        raise UserError("Running statistics, such as BatchNorm's, are not kept. Use LayerNorm.")
    graphdef, state = nnx.split(model)
    params, keys, others = nnx.split_state(state, nnx.Param, nnx.RngState, ...)
    others = nnx.merge_state(others, jax.tree.map(lambda _: np.uint32(0), keys))
    return graphdef, nnx.to_pure_dict(params), nnx.to_pure_dict(others)


def merge(
    graphdef: nnx.GraphDef, params: dict, others: dict, key: Array, progress: Any = 1.0
) -> Any:
    model = nnx.merge(graphdef, params, others)
    for place, (_, variable) in enumerate(nnx.iter_graph(model)):
        if isinstance(variable, nnx.RngState | FractionDone):
            # All streams have one key, and each counts from a place of its own.
            count = jax.numpy.uint32((place + 1) << 16)
            other = count if isinstance(variable, nnx.RngCount) else progress
            variable.set_value(key if isinstance(variable, nnx.RngKey) else other)
    return model


def by_name(tree: Any) -> Weights:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def replaced(tree: Any, arrays: Weights) -> Any:
    """`tree`, with those of its leaves that `arrays` has taken from there."""
    leaves = [arrays.get(name, leaf) for name, leaf in by_name(tree).items()]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def weights_of(model: nnx.Module, kinds: Any = (nnx.Param, Frozen)) -> Weights:
    return by_name(nnx.to_pure_dict(nnx.state(model, nnx.Any(*kinds))))


def count_parameters(model: nnx.Module) -> int:
    return sum(param.size for param in weights_of(model, [nnx.Param]).values())


def checked(stored: Any, like: Weights, whose: object) -> Weights:
    """Stored arrays, if they have just the names and shapes of `like`."""
    arrays = migration.weights(stored, like)
    shapes = [{name: np.shape(array) for name, array in each.items()} for each in (arrays, like)]
    if differing := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise UserError(
            f"{whose} is not of this run's model: they differ in {listing(differing, 3)}. Train "
            "again with --overwrite."
        )
    return arrays


def load_weights(model: nnx.Module, weights: Weights) -> None:
    state = nnx.state(model, nnx.Any(nnx.Param, Frozen))
    nnx.update(model, replaced(nnx.to_pure_dict(state), weights))
