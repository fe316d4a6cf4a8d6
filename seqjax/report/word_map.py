"""Words on a plane, so that those with like vectors lie together."""

from collections.abc import Sequence

import numpy as np

from seqjax.report.plots import Figure, Labels
from seqjax.text.vector_space import VectorSpace, unit

_COMMON_WORDS, _STEPS = 150, 400


def word_map(space: VectorSpace, words: Sequence[str] = ()) -> Figure:
    """Without `words`, common ones, past the very commonest, which say little."""
    known = space.vectors.words
    words = words or known[min(len(known) // 20, 100) :][:_COMMON_WORDS]
    x, y = flattened(unit(np.array([space.vector(word) for word in words]))).T
    return Figure("Map of words", [Labels(x, y, words)], "Only nearness means anything.")


def flattened(vectors: np.ndarray) -> np.ndarray:
    """The first two principal components. Of many points, these are then moved as by t-SNE."""
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    points = np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2]
    if len(points) < 30:
        return points
    # Written out, since a library with t-SNE would be the largest thing installed for it.
    ranks = np.argsort(np.argsort(-vectors @ vectors.T, 1), 1)
    wanted = np.exp(-ranks / 5) * (ranks > 0)
    wanted, speed = (wanted + wanted.T) / (2 * wanted.sum()), np.zeros_like(points)
    for step in range(_STEPS):
        squares = np.square(points).sum(1)
        nearness = 1 / (1 + squares[:, None] + squares - 2 * points @ points.T)
        np.fill_diagonal(nearness, 0)
        pull = ((4 if step < 100 else 1) * wanted - nearness / nearness.sum()) * nearness
        speed = 0.8 * speed + len(points) / 2 * (pull @ points - pull.sum(1)[:, None] * points)
        points = points + speed
    return points
