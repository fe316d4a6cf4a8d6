"""How good tags are, and what they have to beat: each word's most frequent tag."""

import collections
import itertools
from collections.abc import Container

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.report.tables import ResultTable
from seqjax.tasks.tag.features import Sentences
from seqjax.text.entities import TagSet, entities_in
from seqjax.text.segmentation import plain

BASELINE = "most_frequent"
# The key of the tag for unseen words. No word's plain form has capitals.
_OTHERS = "OTHERS"


def most_frequent_tags(tokens: Sentences, tags: Sentences) -> dict[str, str]:
    counts: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    for token, tag in zip(itertools.chain(*tokens), itertools.chain(*tags), strict=True):
        counts[plain(token)][tag] += 1
    fewest = min(found.total() for found in counts.values())
    # Unseen words are most like the rarest.
    counts[_OTHERS] = collections.Counter(
        t for c in counts.values() if c.total() == fewest for t in c
    )
    return {word: found.most_common(1)[0][0] for word, found in counts.items()}


def baseline(lexicon: dict[str, str], tokens: Sentences) -> list[list[str]]:
    return [[lexicon.get(plain(token), lexicon[_OTHERS]) for token in s] for s in tokens]


def require_known(tags: Sentences, known: TagSet, where: str) -> None:
    """Most tags of entities are O, so there the entities' types count."""
    if known.prefixes:
        names = {entity.type for name in known.names for entity in entities_in([name])}
        every = [entity.type for sentence in tags for entity in entities_in(sentence)]
    else:
        names, every = set(known.names), list(itertools.chain(*tags))
    every = every or [tag for tag in itertools.chain(*tags) if tag not in known.names]
    new = collections.Counter(tag for tag in every if tag not in names)
    if 2 * new.total() > len(every):
        raise UserError(
            f"Most of {where} is tagged {listing(new, 5)}, but training has "
            f"{listing(sorted(names), 5)}. Is --label the right column?"
        )


def ratios(
    found: Sentences, tokens: Sentences, tags: Sentences, seen: Container[str], of_entities: bool
) -> dict[str, np.ndarray]:
    """Each score is a ratio of two sums. These are their terms, for each sentence."""
    terms = collections.defaultdict(list)
    for answers, words, wanted in zip(found, tokens, tags, strict=True):
        right = [a == b for a, b in zip(answers, wanted, strict=True)]
        unseen = [r for r, word in zip(right, words, strict=True) if plain(word) not in seen]
        terms["accuracy"].append((sum(right), len(right)))
        terms["unseen_accuracy"].append((sum(unseen), len(unseen)))
        if of_entities:
            given, true = set(entities_in(answers)), set(entities_in(wanted))
            terms["f1"].append((2 * len(given & true), len(given) + len(true)))
            terms["precision"].append((len(given & true), len(given)))
            terms["recall"].append((len(given & true), len(true)))
    return {name: np.transpose(pairs) for name, pairs in terms.items()}


def totals(terms: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(top.sum() / max(bottom.sum(), 1)) for name, (top, bottom) in terms.items()}


def by_tag(found: Sentences, tags: Sentences, of_entities: bool) -> ResultTable:
    given, true = (
        {
            (item[0], row, *item[1:])
            for row, sentence in enumerate(side)
            for item in (entities_in(sentence) if of_entities else zip(sentence, itertools.count()))
        }
        for side in (found, tags)
    )
    answers, wanted, right = (
        collections.Counter(i[0] for i in s) for s in (given, true, given & true)
    )
    rows = [
        [
            str(name),
            f"{n:,}",
            f"{right[name] / max(answers[name], 1):.3f}",
            f"{right[name] / n:.3f}",
        ]
        for name, n in sorted(wanted.items(), key=lambda pair: (-pair[1], pair[0]))[:50]
    ]
    header = ["entity" if of_entities else "tag", "in test data", "precision", "recall"]
    return ResultTable(header, rows, "Precision and recall")


def samples(found: Sentences, tokens: Sentences, tags: Sentences) -> ResultTable:
    def shown(token: str, answer: str, tag: str) -> str:
        text = token if answer == "O" else f"{token}/{answer}"
        return text if answer == tag else f"[{text} ≠ {tag}]"

    rows = np.unique(np.linspace(0, len(found) - 1, 12).astype(int))
    lines = [
        ["  ".join(map(shown, tokens[row][:80], found[row], tags[row], strict=False))]
        for row in rows
    ]
    notes = ["A mistake is in brackets, with the true tag after ≠. The tag O is left out."]
    return ResultTable(["token/tag"], lines, "Test sentences, evenly spread", notes)
