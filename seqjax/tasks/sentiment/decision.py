"""From logits to probabilities and to answers. What this takes is chosen on validation data."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import optimize, special

from seqjax.tasks.sentiment.scores import are_right, f1_scores, losses


@dataclasses.dataclass(frozen=True)
class Decision:
    label_type: str = "multiclass"
    # Logits are divided by it, so that probabilities mean what they say. Guo et al. 2017.
    temperature: float = 1
    # Added to each class's logit for the answer alone, so that rare classes are found too.
    offsets: Sequence[float] = (0,)
    may_be_empty: bool = False

    @classmethod
    def fit(
        cls,
        label_type: str,
        logits: np.ndarray,
        labels: np.ndarray,
        priors: np.ndarray,
        metric: str,
    ) -> Decision:
        """`priors` are the classes' shares in training."""
        may_be_empty = labels.ndim > 1 and not labels.any(1).all()
        plain = cls(label_type, temperature(logits, labels), (0,), may_be_empty)
        if metric == "accuracy":  # The likeliest class is then the best answer.
            return plain
        logits = logits / plain.temperature

        def merit(decision: Decision) -> float:
            answers = decision.answers(logits)
            f1 = f1_scores(answers, labels)
            # Macro F1 rests on the few texts of the rare classes, so it has the smaller say.
            return f1["macro_f1"] + 2 * f1.get("micro_f1", are_right(answers, labels).mean())

        others = (
            dataclasses.replace(plain, offsets=o.tolist()) for o in _offsets(label_type, priors)
        )
        return max([plain, *others], key=merit)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Here and below, the logits are already divided by the temperature."""
        logits = logits.astype(float)
        return (
            special.expit(logits) if self.label_type == "multilabel" else special.softmax(logits, 1)
        )

    def answers(self, logits: np.ndarray) -> np.ndarray:
        if self.label_type == "ordinal":  # The median has the least absolute error.
            return (self.probabilities(logits).cumsum(1) >= 0.5).argmax(1)
        shifted = logits + np.array(self.offsets)
        if self.label_type == "multiclass":
            return shifted.argmax(1)
        chosen = shifted > 0
        chosen[np.arange(len(chosen)), logits.argmax(1)] |= ~chosen.any(1) & (not self.may_be_empty)
        return chosen.astype(np.int8)


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    # A little doubt in the labels keeps a flawless validation set from asking for certainty.
    def loss(power: float) -> float:
        return losses(logits / 2**power, labels, 1 / (len(labels) + 2))[0].sum()

    return float(2 ** optimize.minimize_scalar(loss, bounds=(-4, 4), options={"xatol": 0.03}).x)


def _offsets(label_type: str, priors: np.ndarray) -> Iterator[np.ndarray]:
    """A share of the classes' log-odds is taken back, as in Menon et al. 2021."""
    rarity = np.log(priors.max() / priors)
    shifts = {"multiclass": [0.0], "multilabel": [0, 0.5, 1]}.get(label_type, [])
    return (shift + share * rarity for shift in shifts for share in np.linspace(0, 1, 9))
