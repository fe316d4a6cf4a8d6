"""A stored language model as a part of another network, where it gives each token a vector."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from seqjax.base.files import read_json, write_json
from seqjax.data.ragged import Ragged
from seqjax.layers.config import NetworkConfig
from seqjax.layers.network import make_network
from seqjax.layers.tokens import Embedding
from seqjax.text.codec import Codec
from seqjax.text.vocabulary import PADDING, UNKNOWN
from seqjax.text.words import is_unspaced

FOLDER = "language_model"


class Architecture(NetworkConfig):
    model: str = ""
    embedding: int = 0


@dataclasses.dataclass(frozen=True)
class LanguageModel:
    architecture: Architecture
    codec: Codec

    @classmethod
    def of(cls, run: Path) -> LanguageModel | None:
        """That of a run of lm, or the one that another run has in it."""
        record = read_json(run / "config.json")
        if record["task"] == "lm":
            given = {n: v for n, v in record["settings"].items() if n in Architecture.names()}
            return cls(Architecture(**given), Codec.load(run))
        if not (run / FOLDER).exists():
            return None
        settings = read_json(run / FOLDER / "settings.json")
        return cls(Architecture(**settings), Codec.load(run / FOLDER))

    def save(self, run: Path) -> None:
        self.codec.save(run / FOLDER)
        write_json(run / FOLDER / "settings.json", vars(self.architecture))

    def pieces(self, tokens: Sequence[str]) -> Ragged:
        """What the language model reads of each token. A space after a word shows that it ended."""
        ids = self.codec.encode([token + " " * (not is_unspaced(token)) for token in tokens])
        return Ragged.of([row or [UNKNOWN] for row in ids.tolist()])


class Reader(nnx.Module):
    """Its weights have the names that they have in the language model."""

    def __init__(self, stored: LanguageModel, rngs: nnx.Rngs) -> None:
        width = stored.architecture.embedding
        self.embedding = Embedding(len(stored.codec), width, rngs)
        self.network: Any = make_network(stored.architecture, width, rngs)

    def __call__(
        self, pieces: Int[Array, "batch piece"], ends: Int[Array, "batch time"]
    ) -> Float[Array, "batch time width"]:
        """The output at each token's last piece."""
        outputs = self.network(self.embedding(pieces), mask=pieces != PADDING).outputs
        return jnp.take_along_axis(outputs, ends[..., None], 1)


def laid_out(codes: Int[np.ndarray, "*sentence time"], pieces: Ragged) -> tuple[Any, Any]:
    """The arguments of `Reader`. A code is a row of `pieces`."""
    rows = Ragged(codes.ravel(), np.full(codes[..., 0].size, codes.shape[-1])).expanded(pieces)
    step = 1 << max(int(rows.lengths.max()).bit_length() - 3, 0)  # Few widths, to compile few.
    width = -(-rows.lengths.max() // step) * step
    ends = pieces.lengths[codes].cumsum(-1) - 1
    return rows.padded(width).reshape(*codes.shape[:-1], width), ends.astype(np.int32)
