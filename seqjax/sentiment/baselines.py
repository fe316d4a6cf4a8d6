"""What a classifier has to beat: the commonest class, and logistic regression on TF-IDF.

Their settings are fixed, so that they are the same in every run on the same split.
"""

import dataclasses
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, sparse, special

from seqjax.files import read_json, replacing, write_json
from seqjax.sentiment.config import SentimentConfig
from seqjax.sentiment.corpus import Corpus, Texts
from seqjax.sentiment.features import Bags, default_char_ngrams

_SETTINGS = SentimentConfig(weighting="log_tfidf", vocab_size=20_000).with_model_defaults()
# scikit-learn's C.
_TRUST = 5.0


@dataclasses.dataclass(frozen=True)
class Baselines:
    bags: Bags
    # A row for each feature, then the bias.
    weights: np.ndarray
    priors: np.ndarray

    @classmethod
    def fit(cls, corpus: Corpus) -> tuple["Baselines", dict[str, np.ndarray]]:
        """Also returns each baseline's logits for all the corpus."""
        settings = _SETTINGS.filled(char_ngrams=default_char_ngrams(_SETTINGS, corpus))
        (bags, matrix), train = Bags.fit(settings, corpus), corpus.split["train"]
        weights = logistic_regression(matrix[train], corpus.labels[train], corpus.classes)
        fitted = cls(bags, weights, np.bincount(corpus.labels[train]) / len(train))
        return fitted, fitted._logits(matrix)

    def logits(self, texts: Texts) -> dict[str, np.ndarray]:
        return self._logits(self.bags(texts))

    def save(self, folder: Path) -> None:
        self.bags.save(folder)
        with replacing(folder / "weights.npz") as scratch:
            np.savez(scratch, weights=self.weights, priors=self.priors)
        longest = {name: len(view.ngrams.keys) for name, view in self.bags.views.items()}
        settings = {"ngrams": longest["tokens"], "char_ngrams": longest.get("characters", 0)}
        settings |= {name: getattr(_SETTINGS, name) for name in ("weighting", "max_length")}
        write_json(folder / "settings.json", settings)

    @classmethod
    def load(cls, folder: Path) -> "Baselines":
        bags = Bags.load(folder, SentimentConfig(**read_json(folder / "settings.json")))
        with np.load(folder / "weights.npz") as arrays:
            return cls(bags, arrays["weights"], arrays["priors"])

    def _logits(self, matrix: sparse.csr_array) -> dict[str, np.ndarray]:
        return {
            "majority": np.tile(np.log(self.priors), (matrix.shape[0], 1)),
            "linear": matrix @ self.weights[:-1] + self.weights[-1],
        }


def logistic_regression(features: sparse.csr_array, labels: np.ndarray, classes: int) -> np.ndarray:
    """Multinomial, by L-BFGS, with a penalty on all but the bias."""
    # Logits that sum to zero need one column less, which halves the work for two classes.
    basis = linalg.helmert(classes).astype(np.float32)
    wanted = np.eye(classes, dtype=np.float32)[labels]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, classes - 1).astype(np.float32)
        log_odds = special.log_softmax((features @ weights[:-1] + weights[-1]) @ basis, axis=1)
        error = (np.exp(log_odds) - wanted) @ basis.T
        slope = np.vstack([features.T @ error + weights[:-1] / _TRUST, error.sum(0)])
        penalty = np.square(weights[:-1]).sum(dtype=float) / (2 * _TRUST)
        return penalty - (wanted * log_odds).sum(dtype=float), slope.ravel().astype(float)

    start, options = np.zeros((features.shape[1] + 1) * len(basis)), {"ftol": 1e-4, "maxiter": 100}
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(-1, classes - 1).astype(np.float32) @ basis
