"""The loss of finished tables on a text."""

import dataclasses
import math

import jax
import numpy as np

from seqjax.training import devices
from seqjax.word2vec.descent import Tables
from seqjax.word2vec.model import Objective
from seqjax.word2vec.rounds import Rounds

_MOST_BLOCKS, _BLOCKS_A_CALL = 2048, 64


@dataclasses.dataclass(frozen=True)
class _Losses:
    objective: Objective

    def __call__(self, tables: Tables, examples: tuple) -> tuple:
        (losses, terms), _ = jax.vmap(self.objective.__call__, (None, 0, 0))(tables, *examples)
        return losses.sum((1, 2)), terms


def mean_loss(objective: Objective, tables: Tables, rounds: Rounds, noise: np.ndarray) -> float:
    """On a sample of blocks that depends only on the seed of `rounds`."""
    blocks = rounds.blocks(0, 0)
    for number in range(1, rounds.per_epoch):
        if len(blocks) < _MOST_BLOCKS:
            blocks = np.vstack([blocks, rounds.blocks(0, number)])
    blocks = blocks[:_MOST_BLOCKS]
    drawn = np.random.default_rng(rounds.seed).choice(noise, (len(blocks), objective.shared_noise))
    losses, terms = devices.map_batches(_Losses(objective), tables, (blocks, drawn), _BLOCKS_A_CALL)
    return float(losses.sum(dtype=float) / terms.sum(dtype=float)) if terms.any() else math.nan
