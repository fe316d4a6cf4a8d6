"""How much of a text a run was trained on, from a sample of hashed passages."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqjax.data.splits import Keys

_PASSAGE, _MOST_PASSAGES = 48, 100_000
_POWERS = np.full(_PASSAGE, 0x9E3779B97F4A7C15, np.uint64).cumprod()


def fingerprints(training: np.ndarray) -> Keys:
    """The distance between the sampled passages, then their hashes."""
    stride = max(len(training) // _MOST_PASSAGES, _PASSAGE)
    return np.append(np.uint64(stride), _hashes(training, stride))


def share_seen(tokens: np.ndarray, seen: Keys) -> float:
    """An estimate, since each match stands for a whole stride."""
    matches = np.intersect1d(_hashes(tokens, 1), seen[1:])
    return min(len(matches) * int(seen[0]) / len(tokens), 1)


def _hashes(tokens: np.ndarray, stride: int) -> Keys:
    if len(tokens) < _PASSAGE:
        return np.zeros(0, np.uint64)
    passages = sliding_window_view(tokens.astype(np.uint32), _PASSAGE)[::stride]
    return np.einsum("pt,t->p", passages, _POWERS)
