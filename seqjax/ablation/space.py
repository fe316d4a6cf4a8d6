"""The values that a tuned flag may take."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, kind_of, spell, split_list

# The share of a range, at each end, that counts as its edge.
_EDGE = 0.1


def as_texts(given: str | Sequence[Any]) -> list[str]:
    return split_list(given, keep_empty=True) if isinstance(given, str) else list(map(spell, given))


@dataclasses.dataclass(frozen=True)
class Space:
    """Some choices, or else a range."""

    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = 0
    # The ends beyond which the flag could go.
    open_ends: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: type[Settings], name: str, given: str | Sequence[Any]) -> Space:
        texts, flag = as_texts(given), f"--tune={name}={spell(given)}"
        ends = texts[0].split("..") if len(texts) == 1 else []
        if len(ends) != 2 and len(set(texts)) < 2:
            raise UserError(f"{flag}: give a range as LOW..HIGH, or choices as a,b,c.")
        for text in ends or texts:
            config.check_value(name, text)
        field = config.__dataclass_fields__[name]
        kind, limits = kind_of(field), field.metadata["limits"]
        is_number = kind in (int, float) and "auto" not in (ends or texts)
        if ends and not (is_number and kind(ends[0]) < kind(ends[1])):
            raise UserError(f"{flag}: a range needs two numbers, the lower one first.")
        choices = () if ends else tuple(dict.fromkeys(texts))
        if not is_number or len(choices) == 2:
            return cls(choices)
        low, *_, high = sorted(map(kind, ends or choices))
        beyond = {"low": low != limits.get("at_least"), "high": high != limits.get("at_most")}
        return cls(choices, low, high, tuple(end for end in beyond if beyond[end]))

    def __str__(self) -> str:
        return spell(self.choices) if self.choices else f"{self.low}..{self.high}"

    @property
    def log(self) -> bool:
        """A range that spans a factor of ten is searched by factors."""
        return not self.choices and 0 < 10 * self.low <= self.high * (1 + 1e-9)

    def at(self, share: float) -> Any:
        """The value so far along it, from 0 to 1."""
        if self.choices:
            return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]
        if self.log:
            return self.rounded(self.low * (self.high / self.low) ** share)
        return self.rounded(self.low + (self.high - self.low) * share)

    def rounded(self, value: Any) -> Any:
        """To a value that a person would type."""
        if self.choices or isinstance(self.low, int):
            return value if self.choices else round(value)
        size = value if self.log else self.high - self.low
        return min(max(round(value, 2 - math.floor(math.log10(size))), self.low), self.high)

    def edge(self, value: Any) -> str:
        """The open end that the value is at, if any."""
        if not self.open_ends:
            return ""
        low, high = (self.low, self.high) if self.choices else (self.at(_EDGE), self.at(1 - _EDGE))
        end = "low" if float(value) <= low else "high" if float(value) >= high else ""
        return end if end in self.open_ends else ""
