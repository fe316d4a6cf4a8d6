"""Entities as tags spell them: IOB1, IOB2, BIOES, BILOU or BMES."""

import collections
import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

_PREFIXED = re.compile(r"([BIESLUM])(?:[-_](.+))?", re.IGNORECASE)


class Entity(NamedTuple):
    type: str
    start: int
    end: int


def has_entities(tags: Collection[str]) -> bool:
    """Of distinct tags. A few parts of speech are single letters too."""
    prefixes = [found[1].upper() for tag in tags if (found := _PREFIXED.fullmatch(tag))]
    return 2 * len(prefixes) >= len(tags) and not {"B", "I"}.isdisjoint(prefixes)


def entities_in(tags: Sequence[str]) -> list[Entity]:
    """By the rule of conlleval and seqeval: a tag that cannot go on with an entity starts one."""
    found, is_open = list[Entity](), False
    for place, match in enumerate(map(_PREFIXED.fullmatch, tags)):
        prefix, kind = (match[1].upper(), match[2] or "") if match else ("O", "")
        if prefix in "IMEL" and is_open and found[-1].type == kind:
            found[-1] = Entity(kind, found[-1].start, place + 1)
        elif match:
            found.append(Entity(kind, place, place + 1))
        is_open = prefix in "BIM"
    return found


def as_bioes(tags: Sequence[str]) -> list[str]:
    """A model learns entities better when their ends are marked too."""
    marked = list(tags)
    for kind, start, end in entities_in(tags):
        prefixes = "S" if end == start + 1 else "B" + "I" * (end - start - 2) + "E"
        marked[start:end] = [f"{prefix}-{kind}" for prefix in prefixes]
    return marked


@dataclasses.dataclass(frozen=True)
class TagSet:
    """The tags that a model chooses among, and the way back to those of its training data."""

    names: list[str]
    # What the data has for each prefix of BIOES. Empty if its tags are not of entities.
    prefixes: dict[str, str]

    @classmethod
    def fit(cls, sentences: Sequence[Sequence[str]]) -> TagSet:
        names = {tag for tags in sentences for tag in tags}
        if not has_entities(names):
            return cls(sorted(names), {})
        names, spellings = (
            set(),
            collections.defaultdict[str, collections.Counter](collections.Counter),
        )
        for tags in sentences:
            names.update(marked := as_bioes(tags))
            for tag, role in zip(tags, _roles(marked), strict=True):
                spellings[role][tag[:2]] += 1
        prefixes = {role: found.most_common(1)[0][0] for role, found in spellings.items() if role}
        # With these, every sentence has a valid path, however few kinds of tags training had.
        singles = {f"S{name[1:]}" for name in names if name[:2] == "B-"}
        return cls(sorted(names | singles), {"S": prefixes.get("B", "")} | prefixes)

    def ids(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        index = {name: id for id, name in enumerate(self.names)}
        return [[index[t] for t in (as_bioes(s) if self.prefixes else s)] for s in sentences]

    def spelled(self, ids: Sequence[int]) -> list[str]:
        return self.in_own_scheme([self.names[id] for id in ids])

    def in_own_scheme(self, tags: list[str]) -> list[str]:
        """The same entities, as the training data would have tagged them."""
        if not self.prefixes:
            return tags
        marked, prefixes = as_bioes(tags), self.prefixes
        return [
            prefixes.get(role, prefixes.get(role[0], tag[:2])) + tag[2:] if role else tag
            for tag, role in zip(marked, _roles(marked), strict=True)
        ]

    def allowed(self) -> np.ndarray:
        """Which tag may follow which. The last row and column are the sentence's edges."""
        names = [*self.names, ""]
        opened = [name[1:] if self.prefixes and name[:2] in ("B-", "I-") else "" for name in names]
        needed = [name[1:] if self.prefixes and name[:2] in ("I-", "E-") else "" for name in names]
        return np.equal.outer(opened, needed)


def _roles(marked: Sequence[str]) -> list[str]:
    """Each prefix, with + right after an entity of the same type, since IOB1 has B only there."""
    return [
        tag[0] + "+" * (before[:1] in ("E", "S") and before[1:] == tag[1:])
        if tag[:2] in ("B-", "I-", "E-", "S-")
        else ""
        for before, tag in zip(["", *marked], marked, strict=False)
    ]
