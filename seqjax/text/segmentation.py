"""Cuts raw text into tokens as a tagged corpus has them, and keeps their places in the text."""

from collections.abc import Container, Iterator

import regex

from seqjax.text.standardise import normalised
from seqjax.text.words import is_unspaced, words

_PATTERNS = {"spaces": regex.compile(r"\S+"), "characters": regex.compile(r"\S")}
_LONGEST_COMPOUND = 30


def plain(token: str) -> str:
    """The form under which a word is looked up."""
    return normalised(token).lower()


def segmented(text: str, segmenter: str, known: Container[str]) -> list[str]:
    """`known` has the corpus's words, in their plain form."""
    if segmenter in _PATTERNS:
        return _PATTERNS[segmenter].findall(text)
    found = words(text, punctuation=True, version=2, verbatim=True)
    return [part for word in found for part in _parts(word, known) or [word]]


def spans(text: str, tokens: list[str]) -> Iterator[tuple[int, int]]:
    end = 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        yield start, end


def _parts(word: str, known: Container[str]) -> list[str]:
    """A corpus may cut finer than a dictionary does: compounds into words, and John's into two."""
    if plain(word) in known:
        return [word]
    for cut in range(min(len(word), _LONGEST_COMPOUND) - 1, 0, -1):
        first, rest = word[:cut], word[cut:]
        is_clitic = "'" in plain(rest) and plain(rest) in known and plain(first)[-1:] != "'"
        if is_clitic and (plain(rest)[0] != "'" or plain(word[cut - 1 :]) not in known):
            return [first, rest]
        if is_unspaced(word) and plain(first) in known and plain(rest) in known:
            return [first, rest]
    return []
