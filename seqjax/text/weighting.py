"""From counts of n-grams to features. Everything is fitted on training texts only."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


def fit_weights(
    kind: str, counts: sparse.csr_array, labels: Int[np.ndarray, " text"]
) -> Float[np.ndarray, " feature"]:
    if kind in ("tfidf", "log_tfidf"):
        texts_with = np.bincount(counts.indices, minlength=counts.shape[1])
        return (np.log((1 + counts.shape[0]) / (1 + texts_with)) + 1).astype(np.float32)
    if kind == "naive_bayes":
        return _telling(counts, labels)
    return np.ones(counts.shape[1], np.float32)


def weighted(kind: str, counts: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """tfidf is scikit-learn's default, and log_tfidf its `sublinear_tf`."""
    values = counts.data if kind in ("counts", "tfidf") else np.ones_like(counts.data)
    if kind == "log_tfidf":
        values = 1 + np.log(counts.data)
    values = values * weights[counts.indices]
    features = sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
    if kind not in ("counts", "multi_hot"):
        norms = np.sqrt(features.power(2) @ np.ones(counts.shape[1], np.float32))
        features.data /= np.repeat(np.maximum(norms, 1e-12), np.diff(counts.indptr))
    return features


def _telling(counts: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """How far an n-gram's log-count ratio is from 0, for the class that it says most about.

    With two classes this is |r| of Wang and Manning 2012.
    """

    def texts_with(rows: sparse.csr_array) -> np.ndarray:
        return np.bincount(rows.indices, minlength=counts.shape[1])

    everywhere, furthest = texts_with(counts), np.zeros(counts.shape[1])
    for label in np.unique(labels):
        inside = texts_with(counts[labels == label])
        p, q = inside + 1, everywhere - inside + 1
        furthest = np.maximum(furthest, abs(np.log(p / p.sum() / (q / q.sum()))))
    return furthest.astype(np.float32)
