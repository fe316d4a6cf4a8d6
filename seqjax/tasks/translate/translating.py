"""A trained translator between texts."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import regex

from seqjax.data.buckets import prediction_groups
from seqjax.data.ragged import Ragged
from seqjax.report.plots import Heatmap
from seqjax.tasks.translate.config import SearchConfig, TranslateConfig
from seqjax.tasks.translate.model import Batch, Search, longest_translation
from seqjax.text.codec import LINE_END, Codec, with_line_ends
from seqjax.training.inference import Inference, call_size

_LEANS_BACK, _LEANS_ON = regex.compile(r"[\p{M}ะาำ]"), regex.compile(r"[เ-ไ▁]$")
_ROWS_A_CALL, _STRAGGLERS = 320, 0.04
# Padding that takes as long to read as another shape takes to compile.
_WORTH_A_SHAPE = 100_000


def as_fed(sources: Ragged, order: str) -> Ragged:
    """The sources as the encoder reads them."""
    if order == "twice":
        return Ragged(sources[np.repeat(np.arange(len(sources)), 2)].values, 2 * sources.lengths)
    return sources.reversed() if order == "reversed" else sources


def legible(pieces: list[str]) -> tuple[list[str], list[int]]:
    """Labels, and each one's first piece. A vowel or a mark stays with the letter that it needs."""
    starts = [
        i
        for i, piece in enumerate(pieces)
        if not i or not (_LEANS_BACK.match(piece) or _LEANS_ON.search(pieces[i - 1]))
    ]
    joined = ("".join(pieces[a:b]) for a, b in itertools.pairwise([*starts, len(pieces)]))
    return [label.replace("▁", " ").strip() for label in joined], starts


@dataclasses.dataclass(frozen=True)
class Translating:
    inference: Inference
    codecs: tuple[Codec, Codec]
    config: TranslateConfig

    def __call__(self, texts: Sequence[str], search: SearchConfig) -> list[str]:
        """A line for each text. One past --max_length is translated a piece at a time."""
        source, target = self.codecs
        pieces, counts = source.encode(texts).cut(self.config.max_length)
        written = map(target.decode, self._search(pieces, search))
        return [" ".join(" ".join(itertools.islice(written, count)).split()) for count in counts]

    def attention(self, text: str, search: SearchConfig) -> Heatmap | None:
        source, target = self.codecs
        ids = source.encode([text]).truncated(self.config.max_length)
        if self.config.attention == "none" or not len(ids.values):
            return None
        fed = as_fed(ids, self.config.source_order)
        written = with_line_ends(Ragged.of(self._search(ids, search)))
        ((width, _),) = prediction_groups(np.maximum(fed.lengths, written.lengths))
        (weights,) = self.inference(Batch(fed.padded(width), written.padded(width)), 1, "attend")
        rows, columns = target.spelled(written.values[:-1]), source.spelled(fed.values)
        if not rows:
            return None
        weights = weights[: len(rows), : len(columns)]
        (rows, down), (columns, across) = legible(rows), legible(columns)
        weights = np.add.reduceat(np.add.reduceat(weights, across, 1), down)
        return Heatmap(weights / weights.sum(1, keepdims=True), rows, columns, text)

    def _search(self, ids: Ragged, search: SearchConfig) -> list[list[int]]:
        fed, found = as_fed(ids, self.config.source_order), dict[int, list[int]]()
        for width, rows in prediction_groups(fed.lengths, _WORTH_A_SHAPE):
            size = call_size(len(rows), 2, max(_ROWS_A_CALL // search.beam, 2))
            # A batch would run until its longest had ended, so those few are done again together.
            while len(rows):
                given = Search(
                    fed[rows].padded(width),
                    longest_translation(ids.lengths[rows]).astype(np.int32),
                    np.full((len(rows), search.beam), search.length_penalty, np.float32),
                    np.full(len(rows), _STRAGGLERS if len(rows) > 3 * size else 0, np.float32),
                )
                written = self.inference(given, size, "search")
                for row, tokens in zip(rows, written, strict=True):
                    found[row] = tokens[tokens > LINE_END].tolist()
                # A model that has diverged ends no row at all.
                rows = rows[~written.any(1) & written.any()]
        return [found[row] for row in range(len(ids))]
