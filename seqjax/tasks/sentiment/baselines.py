"""What a classifier has to beat: the commonest class, and logistic regression on TF-IDF.

Their settings are fixed, so that they are the same in every run on the same split.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, sparse, special

from seqjax.base.files import read_json, replacing, write_json
from seqjax.data.memory import release_memory
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.corpus import Corpus
from seqjax.tasks.sentiment.features import Bags, Features, default_char_ngrams, most_ngrams
from seqjax.tasks.sentiment.labels import sizes_of

_SETTINGS = SentimentConfig(weighting="log_tfidf", vocab_size=20_000).with_model_defaults()
# scikit-learn's C.
_TRUST = 5.0
_MOST_NGRAMS, _MOST_WEIGHTS = 20_000, 4_000_000


@dataclasses.dataclass(frozen=True)
class Baselines:
    bags: Bags
    # A row for each feature, then the bias.
    weights: np.ndarray
    priors: np.ndarray

    @classmethod
    def fit(cls, corpus: Corpus) -> tuple["Baselines", Features]:
        """Also returns the features of all the corpus."""
        settings = _SETTINGS.filled(char_ngrams=default_char_ngrams(_SETTINGS, corpus))
        most = most_ngrams(_MOST_NGRAMS, corpus.classes, _MOST_WEIGHTS)
        (bags, features), train = Bags.fit(settings, corpus, most), corpus.split["train"]
        release_memory()
        blocks = list(features[train].blocks(lambda matrix: matrix))
        labels = corpus.labels_of("train")
        weights = logistic_regression(blocks, labels, corpus.classes)
        return cls(bags, weights, sizes_of(labels, corpus.classes) / len(train)), features

    def logits(self, features: Features, label_type: str) -> dict[str, np.ndarray]:
        odds = self.priors / (
            np.maximum(1 - self.priors, 1e-6) if label_type == "multilabel" else 1
        )
        return {
            "majority": np.tile(np.log(odds), (len(features.rows), 1)),
            "linear": features @ self.weights[:-1] + self.weights[-1],
        }

    def save(self, folder: Path) -> None:
        self.bags.save(folder)
        with replacing(folder / "weights.npz") as scratch:
            np.savez(scratch, weights=self.weights, priors=self.priors)
        longest = {name: len(view.ngrams.keys) for name, view in self.bags.views.items()}
        settings = {"ngrams": longest["tokens"], "char_ngrams": longest.get("characters", 0)}
        settings |= {name: getattr(_SETTINGS, name) for name in ("weighting", "max_length")}
        write_json(folder / "settings.json", settings)

    @classmethod
    def load(cls, folder: Path) -> Baselines:
        bags = Bags.load(folder, SentimentConfig(**read_json(folder / "settings.json")))
        with np.load(folder / "weights.npz") as arrays:
            return cls(bags, arrays["weights"], arrays["priors"])


def logistic_regression(
    blocks: Sequence[sparse.csr_array], labels: np.ndarray, classes: int
) -> np.ndarray:
    """By L-BFGS, with a penalty on all but the bias. `blocks` are runs of rows.

    It is multinomial, or for a matrix of labels, each class against the rest.
    """
    # Logits that sum to zero need one column less, which halves the work for two classes.
    basis = (linalg.helmert(classes) if labels.ndim == 1 else np.eye(classes)).astype(np.float32)
    by_block = np.split(labels, np.cumsum([block.shape[0] for block in blocks]))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, len(basis)).astype(np.float32)
        total, gradient = np.square(weights[:-1]).sum(dtype=float) / (2 * _TRUST), weights / _TRUST
        gradient[-1] = 0
        for block, wanted in zip(blocks, by_block, strict=False):
            logits, rows = (block @ weights[:-1] + weights[-1]) @ basis, np.arange(len(wanted))
            if wanted.ndim > 1:
                total += (np.logaddexp(0, logits) - wanted * logits).sum(dtype=float)
                error = special.expit(logits) - wanted
            else:
                log_chances = special.log_softmax(logits, axis=1)
                total -= log_chances[rows, wanted].sum(dtype=float)
                error = np.exp(log_chances) @ basis.T - basis.T[wanted]
            gradient[:-1] += block.T @ error
            gradient[-1] += error.sum(0)
        return total, gradient.ravel().astype(float)

    start = np.zeros((blocks[0].shape[1] + 1) * len(basis))
    # Each correction that L-BFGS remembers takes two copies of the weights.
    options = {"ftol": 1e-4, "maxiter": 100, "maxcor": 10 if start.size < 10**6 else 4}
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(-1, len(basis)).astype(np.float32) @ basis
