"""95% intervals that cover both the luck of the seeds and that of the held-out examples.

Scores by seed and example are a crossed design, and its analysis of variance parts the two. The
method is that of Hillis (2007) for readers and cases.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

Scores = Float[np.ndarray, "seed example"]


class Estimate(NamedTuple):
    mean: float
    # Half the interval's width. NaN when one seed cannot give it.
    margin: float
    # What would be left of that with any number of seeds.
    data_margin: float

    @property
    def excludes_zero(self) -> bool:
        return abs(self.mean) > self.margin

    @property
    def needs_more_data(self) -> bool:
        return abs(self.mean) <= self.data_margin


def estimate(scores: Scores | Sequence[float]) -> Estimate:
    """A list has one score for each seed, and so says nothing of the data."""
    return _interval([np.reshape(scores, (len(scores), -1))], 2)


def difference(scores: Scores, others: Scores, among: int = 2) -> Estimate:
    """The intervals of all pairs among so many arms hold at once, as in the Games-Howell test.

    Examples are paired. Seeds are not, since one seed gives unlike arms unlike weights.
    """
    return _interval([scores, -others], among)


def _interval(terms: list[Scores], among: int) -> Estimate:
    """Of the sum of their means."""
    by_example = np.sum([term.mean(0) for term in terms], axis=0)
    mean, examples = float(by_example.mean()), len(by_example)
    if min(map(len, terms)) < 2 or not math.isfinite(mean):
        return Estimate(mean, math.nan, math.nan)
    # Each source's variance, and its degrees of freedom.
    # Noise that is particular to one seed on one example counts with the seeds, even if their
    # means happen to agree.
    both = [_interaction(term) if examples > 1 else 0 for term in terms]
    sources = [
        (max(_variance_of_mean(term.mean(1)), least), len(term) - 1)
        for term, least in zip(terms, both, strict=True)
    ]
    data_margin = 0.0
    if examples > 1:
        # Neighbours may be alike, as blocks of time are, and then say less than their number.
        centred = by_example - mean
        alike = max(2 * float(centred[1:] @ centred[:-1]), 0) / (examples * (examples - 1))
        data = max(_variance_of_mean(by_example) + alike - sum(both), 0)
        sources.append((data, examples - 1))
        data_margin = _critical(among, examples - 1) * math.sqrt(data)
    if not (total := sum(variance for variance, _ in sources)):
        return Estimate(mean, 0.0, 0.0)
    freedom = 1 / sum((variance / total) ** 2 / free for variance, free in sources)
    return Estimate(mean, _critical(among, freedom) * math.sqrt(total), data_margin)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values)


def _interaction(scores: Scores) -> float:
    seeds, examples = scores.shape
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    return float((residuals**2).sum()) / ((seeds - 1) * (examples - 1) * scores.size)


def _critical(among: int, freedom: float) -> float:
    """Standard errors in half an interval."""
    if among <= 2:
        return float(stdtrit(freedom, 0.975))
    # The quantile takes long to find, so near values share one.
    return _studentized_range(among, 2 ** (math.floor(4 * math.log2(min(freedom, 256))) / 4))


@functools.cache
def _studentized_range(among: int, freedom: float) -> float:
    from scipy import stats

    return float(stats.studentized_range.ppf(0.95, among, freedom)) / math.sqrt(2)
