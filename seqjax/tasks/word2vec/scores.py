"""The loss of finished tables on a text."""

import math

import numpy as np

from seqjax.tasks.word2vec.model import Objective
from seqjax.tasks.word2vec.rounds import Rounds
from seqjax.training.inference import Inference

_MOST_BLOCKS, _BLOCKS_A_CALL = 2048, 64


def mean_loss(objective: Objective, model: Inference, rounds: Rounds, noise: np.ndarray) -> float:
    """On a sample of blocks that depends only on the seed of `rounds`."""
    blocks = rounds.blocks(0, 0)
    for number in range(1, rounds.per_epoch):
        if len(blocks) < _MOST_BLOCKS:
            blocks = np.vstack([blocks, rounds.blocks(0, number)])
    blocks = blocks[:_MOST_BLOCKS]
    drawn = np.random.default_rng(rounds.seed).choice(noise, (len(blocks), objective.shared_noise))
    losses, terms = model((blocks, drawn), _BLOCKS_A_CALL, "losses")
    return float(losses.sum(dtype=float) / terms.sum(dtype=float)) if terms.any() else math.nan
