"""What a language model has to beat: counts, with interpolated Kneser-Ney smoothing."""

import numpy as np

_DISCOUNT, _MOST_TOKENS = 0.8, 10_000_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


class KneserNey:
    def __init__(self, tokens: np.ndarray, size: int, order: int) -> None:
        self.size, self.levels = size, list[tuple]()
        grams = _hashes(tokens[-_MOST_TOKENS:], order)
        places = np.arange(grams[0].size)
        for contexts, whole in zip(grams[-2::-1], grams[:0:-1], strict=True):
            # Below the top, an n-gram counts once for each longer one that ends in it.
            keys, first, counts = np.unique(whole[places], return_index=True, return_counts=True)
            places = places[first]
            known, which = np.unique(_before(contexts)[places], return_inverse=True)
            totals, kinds = np.bincount(which, counts), np.bincount(which)
            self.levels.insert(0, (keys, counts, known, totals, kinds))

    def chances(self, tokens: np.ndarray) -> np.ndarray:
        """Of each token, after those before it."""
        grams, chances = _hashes(tokens, len(self.levels)), np.full(len(tokens), 1 / self.size)
        for length, (keys, counts, known, totals, kinds) in enumerate(self.levels):
            contexts = _before(grams[length])
            total = _looked_up(known, totals, contexts)
            seen = _looked_up(keys, counts, grams[length + 1])
            spared = _DISCOUNT * _looked_up(known, kinds, contexts)
            mass = np.maximum(seen - _DISCOUNT, 0) + spared * chances
            chances = np.where(total > 0, mass / np.maximum(total, 1), chances)
        return chances

    def losses(self, tokens: np.ndarray) -> np.ndarray:
        return -np.log(self.chances(tokens))


def _hashes(tokens: np.ndarray, order: int) -> list[np.ndarray]:
    """For each length from 0, a number for the n-gram that ends at each token."""
    grams = [np.zeros(len(tokens), np.uint64)]
    for _ in range(order):
        grams.append((_before(grams[-1]) + tokens.astype(np.uint64) + np.uint64(1)) * _ODD)
    return grams


def _before(grams: np.ndarray) -> np.ndarray:
    return np.append(np.uint64(0), grams[:-1])


def _looked_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
