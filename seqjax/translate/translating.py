"""A trained translator between texts."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from seqjax.data.buckets import prediction_groups
from seqjax.data.ragged import Ragged
from seqjax.report.plots import Grid
from seqjax.text.codec import LINE_END, Codec, with_line_ends
from seqjax.training.applied import Applied
from seqjax.translate.config import SearchConfig, TranslateConfig
from seqjax.translate.model import Batch, Search, longest_translation

_ROWS_A_CALL = 320


def as_fed(sources: Ragged, order: str) -> Ragged:
    """The sources as the encoder reads them."""
    if order == "twice":
        return Ragged(sources[np.repeat(np.arange(len(sources)), 2)].values, 2 * sources.lengths)
    return sources.reversed() if order == "reversed" else sources


@dataclasses.dataclass(frozen=True)
class Translating:
    applied: Applied
    codecs: tuple[Codec, Codec]
    config: TranslateConfig

    def __call__(self, texts: Sequence[str], search: SearchConfig) -> list[str]:
        """A line for each text. One past --max_length is translated a piece at a time."""
        ids, longest = self.codecs[0].encode(texts), self.config.max_length
        counts = -(-ids.lengths // longest)
        sizes = [
            len(p)
            for n, k in zip(ids.lengths, counts, strict=True)
            if k
            for p in np.array_split(range(n), k)
        ]
        written = self._search(Ragged(ids.values, np.array(sizes, np.int64)), search)
        pieces = iter([self.codecs[1].decode(row) for row in written])
        return [" ".join(" ".join(next(pieces) for _ in range(k)).split()) for k in counts]

    def attention(self, text: str, search: SearchConfig) -> Grid | None:
        ids = self.codecs[0].encode([text]).truncated(self.config.max_length)
        fed, written = (
            as_fed(ids, self.config.source_order),
            with_line_ends(Ragged.of(self._search(ids, search))),
        )
        (width, _), *_ = prediction_groups(np.maximum(fed.lengths, written.lengths))
        _, weights = self.applied(Batch(fed.padded(width), written.padded(width)), 1, "follow")
        rows, columns = (
            self.codecs[1].spelled(written.values[:-1]),
            self.codecs[0].spelled(fed.values),
        )
        return (
            None
            if weights is None or not rows
            else Grid(weights[0, : len(rows), : len(columns)], rows, columns)
        )

    def _search(self, ids: Ragged, search: SearchConfig) -> list[list[int]]:
        fed, found = as_fed(ids, self.config.source_order), dict[int, list[int]]()
        for width, rows in prediction_groups(fed.lengths):
            # Those of one length end together, and a batch runs until its last has ended.
            rows = rows[np.argsort(fed.lengths[rows], kind="stable")]
            limits = longest_translation(ids.lengths[rows]).astype(np.int32)
            penalty = np.full((len(rows), search.beam), search.length_penalty, np.float32)
            size = max(_ROWS_A_CALL // search.beam, 1) if len(rows) > 8 else 2
            written = self.applied(Search(fed[rows].padded(width), limits, penalty), size, "search")
            found |= {
                row: tokens[tokens > LINE_END].tolist()
                for row, tokens in zip(rows, written, strict=True)
            }
        return [found[row] for row in range(len(ids))]
