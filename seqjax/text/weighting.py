"""From counts of n-grams to features. Everything is fitted on training texts only."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from seqjax.text.ngrams import Counts


def fit_weights(
    kind: str,
    counts: Counts,
    rows: Int[np.ndarray, " text"],
    labels: Int[np.ndarray, "text *class"],
) -> Float[np.ndarray, " feature"]:
    """`rows` are the training texts, and `labels` are theirs."""
    if kind in ("tfidf", "log_tfidf"):
        return (np.log((1 + len(rows)) / (1 + counts.texts_with(rows))) + 1).astype(np.float32)
    if kind == "naive_bayes":
        return _log_count_ratios(counts, rows, labels)
    return np.ones(counts.columns, np.float32)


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


def _log_count_ratios(counts: Counts, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far an n-gram's log-count ratio is from 0, for the class that it says most about.

    With two classes this is |r| of Wang and Manning 2012.
    """
    everywhere, furthest = counts.texts_with(rows), np.zeros(counts.columns)
    for members in labels.T > 0 if labels.ndim > 1 else (labels == c for c in np.unique(labels)):
        inside = counts.texts_with(rows[members])
        p, q = inside + 1, everywhere - inside + 1
        furthest = np.maximum(furthest, abs(np.log(p / p.sum() / (q / q.sum()))))
    return furthest.astype(np.float32)
