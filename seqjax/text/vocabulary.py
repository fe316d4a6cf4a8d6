"""Numbers the tokens. 0 is padding, and 1 stands for every token that has no number."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex

from seqjax.base.errors import UserError, listing
from seqjax.base.files import read_json, write_json
from seqjax.base.terminal import count, note
from seqjax.data.ragged import Ragged
from seqjax.text.tokenizer import Tokens

PADDING, UNKNOWN = 0, 1
RESERVED = ("", "[UNK]")
_TELLING = regex.compile(r"[^\s\p{P}▁]|\p{P}\p{P}")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    # The tokens from id 2 on.
    known: Sequence[str]

    @classmethod
    def fit(cls, counts: Mapping[str, int], size: int | None, min_count: int = 1) -> Vocabulary:
        """The commonest tokens, and in a tie by the alphabet. `size` counts the reserved two."""
        frequent = [token for token in counts if counts[token] >= min_count]
        frequent.sort(key=lambda token: (-counts[token], token))
        return cls(frequent[: size and size - len(RESERVED)])

    def __len__(self) -> int:
        return len(self.known) + len(RESERVED)

    @functools.cached_property
    def tokens(self) -> list[str]:
        """By id."""
        return [*RESERVED, *self.known]

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.known, len(RESERVED))}

    def encode(self, tokens: Tokens, dtype: Any = np.int32) -> Ragged:
        table = np.array([self.ids.get(token, UNKNOWN) for token in tokens.distinct], dtype)
        return tokens.codes.with_values(table[tokens.codes.values])

    def knows(self, tokens: Tokens) -> np.ndarray:
        """Which texts have a known token that is more than spacing and punctuation."""
        telling = [token in self.ids and bool(_TELLING.search(token)) for token in tokens.distinct]
        return tokens.codes.where(np.array(telling, bool)[tokens.codes.values]).lengths > 0

    def save(self, path: Path) -> None:
        write_json(path, self.tokens)

    @classmethod
    def load(cls, path: Path) -> Vocabulary:
        return cls(read_json(path)[len(RESERVED) :])


def warn_of_unknown(texts: Sequence[str], known: np.ndarray, answer: str) -> None:
    if rows := [row + 1 for row in np.flatnonzero(~known).tolist() if texts[row].strip()]:
        note(
            f"Warning: the {answer} is only a guess for {count(len(rows), 'text')} with no token "
            f"that the run knows: number {listing(rows, 5)}."
        )


def inherited_coverage(ids: np.ndarray) -> str:
    """A note on training tokens that were numbered by the vocabulary of --init_from."""
    lacking = (ids == UNKNOWN).sum() / max(len(ids), 1)
    line = f"The vocabulary of --init_from lacks {lacking:.1%} of the training tokens."
    if lacking > 0.5:
        raise UserError(f"{line} Train without it.")
    return line
