"""How much of a text a run has learned from, from a sample of hashed passages."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqjax.data.splits import Hashes

MOST_SEEN, NOTEWORTHY = 0.5, 0.01
_PASSAGE, _MOST_PASSAGES = 48, 100_000
_POWERS = np.full(_PASSAGE, 0x9E3779B97F4A7C15, np.uint64).cumprod()


def fingerprints(learned: np.ndarray) -> Hashes:
    """The distance between the sampled passages, then their hashes."""
    stride = max(len(learned) // _MOST_PASSAGES, _PASSAGE)
    return np.append(np.uint64(stride), _hashes(learned, stride))


def share_seen(tokens: np.ndarray, seen: Hashes) -> float:
    """An estimate: a match stands for the text up to the next, or for a whole stride."""
    matches = np.flatnonzero(np.isin(_hashes(tokens, 1), seen[1:]))
    return np.diff(matches, append=len(tokens)).clip(max=int(seen[0])).sum() / len(tokens)


def _hashes(tokens: np.ndarray, stride: int) -> Hashes:
    if len(tokens) < _PASSAGE:
        return np.zeros(0, np.uint64)
    passages = sliding_window_view(tokens.astype(np.uint32), _PASSAGE)[::stride]
    return np.einsum("pt,t->p", passages, _POWERS)
