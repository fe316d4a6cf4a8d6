"""Writes a run's network with `jax.export`, so that it runs where only JAX is installed."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from seqjax.base.files import replacing, write_json
from seqjax.tasks.task import Network

PLATFORMS = ("cpu", "cuda", "tpu")


def export(network: Network, path: Path, about: dict[str, Any]) -> None:
    def on_one(*example: Any) -> Any:
        # The models choose their layout by the size of a batch, so here they see a batch of one.
        return [output[0] for output in network.call(*(array[None] for array in example))]

    (batch,) = jax.export.symbolic_shape("batch")
    shapes = [jax.ShapeDtypeStruct((batch, *x.shape), x.dtype) for x in network.inputs.values()]
    exported = jax.export.export(jax.jit(jax.vmap(on_one)), platforms=PLATFORMS)(*shapes)

    def described(name: str, meaning: str, array: Any) -> dict[str, Any]:
        shape = ["batch", *array.shape[1:]]
        return {
            "name": name,
            "shape": shape,
            "dtype": np.dtype(array.dtype).name,
            "meaning": meaning,
        }

    inputs = zip(network.inputs.items(), exported.in_avals, strict=True)
    outputs = zip(network.outputs.items(), exported.out_avals, strict=True)
    description = {
        "usage": "outputs = jax.export.deserialize(bytearray(content)).call(*inputs)",
        "inputs": [described(name, given.meaning, array) for (name, given), array in inputs],
        "outputs": [described(*named, array) for named, array in outputs],
    }
    with replacing(path) as scratch:
        scratch.write_bytes(exported.serialize())
    write_json(Path(f"{path}.json"), about | description | network.tables)
