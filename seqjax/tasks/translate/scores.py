"""BLEU and chrF, from sacreBLEU, on running text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from sacrebleu.metrics import BLEU, CHRF

from seqjax.report.example_scores import of_ratio, pseudo_values

_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hiragana}\p{Katakana}"


def score(written: Sequence[str], references: Sequence[str], lowercase: bool) -> dict[str, Any]:
    metrics = {"bleu": _bleu(references, lowercase), "chrf": CHRF(lowercase=lowercase)}
    scores = {
        name: metric.corpus_score(written, [references]).score for name, metric in metrics.items()
    }
    signatures = {
        f"{name}_signature": str(metric.get_signature()) for name, metric in metrics.items()
    }
    return scores | signatures | {"examples": len(references)}


def by_sentence(
    written: Sequence[str], references: Sequence[str], lowercase: bool, name: str
) -> np.ndarray:
    metric = _bleu(references, lowercase) if name == "bleu" else CHRF(lowercase=lowercase)
    each: list[Any] = [
        metric.corpus_score([text], [[reference]])
        for text, reference in zip(written, references, strict=True)
    ]
    if name == "chrf":  # Its counts are not public. It is near the sentences' mean, by length.
        lengths = np.array(list(map(len, references)))
        return of_ratio(lengths * [found.score for found in each], lengths)

    def bleu(sums: np.ndarray) -> float:
        right, total, lengths = (part.tolist() for part in np.split(sums, [4, 8]))
        return BLEU.compute_bleu(right, total, lengths[0], lengths[1], smooth_method="exp").score

    counts = np.array([[*e.counts, *e.totals, e.sys_len, e.ref_len] for e in each])
    whole = counts.sum(0)
    return pseudo_values(bleu(whole), np.array([bleu(others) for others in whole - counts]))


def deciding(references: Sequence[str]) -> list[str]:
    """The scores, the one that decides first. BLEU needs four tokens, so phrases go by chrF."""
    tokenize = _bleu(references, False).tokenizer
    long = sum(len(tokenize(text).split()) >= 4 for text in references)
    return ["bleu", "chrf"] if 2 * long > len(references) else ["chrf", "bleu"]


def _bleu(references: Sequence[str], lowercase: bool) -> BLEU:
    """sacreBLEU's usual tokens lie between spaces, which would make a Thai sentence one token."""
    sample = "".join(references[:: len(references) // 500 + 1])
    letters, unspaced, han = (
        len(regex.findall(f"[{s}]", sample)) for s in (r"\p{L}", _UNSPACED, r"\p{Han}")
    )
    tokens = "char" if unspaced > letters / 5 else "zh" if han > letters / 5 else "13a"
    return BLEU(lowercase=lowercase, tokenize=tokens, force=True)
