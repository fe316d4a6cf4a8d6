"""A stored tagger, put to work on new texts."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.files import read_json
from seqjax.base.terminal import note_all
from seqjax.data.splits import held_out_part, unseen
from seqjax.data.tagged.reading import files_by_part, given_tokens
from seqjax.data.texts import read_rows
from seqjax.tasks.tag import scores
from seqjax.tasks.tag.config import TagConfig
from seqjax.tasks.tag.data import read_part
from seqjax.tasks.tag.features import Features, Inputs
from seqjax.tasks.tag.model import Tagger, tagged, with_weights
from seqjax.tasks.task import Input, Network
from seqjax.text.codec import IDS
from seqjax.text.entities import entities_in
from seqjax.text.segmentation import segmented, spans
from seqjax.training import checkpoints

LEXICON = "lexicon.json"


class Predictor:
    text_columns = ("tokens",)

    def __init__(self, config: TagConfig, folder: Path) -> None:
        weights, self.config, self.folder = checkpoints.best_weights(folder), config, folder
        self.features, self.lexicon = Features.load(folder), read_json(folder / LEXICON)
        self.inference = with_weights(config, self.features, weights)

    def read_rows(
        self, data: Any, encoding: str, asked: Any, remembered: Any, **options: Any
    ) -> tuple:
        """Tokens that are given as such are not cut again."""
        if not asked and not options["keep"]:
            data = given_tokens(data, encoding, set(self.lexicon.values())) or data
        return read_rows(data, encoding, asked, remembered, lists=True, **options)

    def predict(self, texts: list, **options: Any) -> pd.DataFrame:
        """A row for each text. Offsets count the characters before an entity's start and end."""
        segmenter = self.config.replaced(options).segmenter
        tokens = [
            segmented(t, segmenter, self.lexicon) if isinstance(t, str) else list(map(str, t))
            for t in texts
        ]
        tags = tagged(self.inference, self.features, tokens)
        table = pd.DataFrame({"tokens": tokens, "tags": tags}, dtype=object)
        if self.features.tags.prefixes:
            table["entities"] = pd.Series(
                map(_entities, texts, tokens, tags, strict=True), dtype=object
            )
        return table

    def network(self, model: Tagger, length: int) -> Network:
        known = self.features
        spelling = (
            f"Places in characters: a line's end, at most {known.longest} from the word's two "
            "ends, a line's end, then 0."
        )
        inputs = {
            "words": Input(
                (length,), np.int32, f"{IDS} Words are looked up in NFKC and lower case."
            ),
            "characters": Input((length, known.longest + 2), np.int32, spelling),
        }
        tables: dict = {"vocabulary": known.words.tokens, "characters": known.characters.tokens}
        if known.language_model:
            inputs["pieces"] = Input(
                (8 * length,), np.int32, "The language model's ids of the words."
            )
            inputs["ends"] = Input((length,), np.int32, "The place of each word's last piece.")
            tables["language_model"] = known.language_model.codec.described()

        def call(words: Any, characters: Any, *pieces: Any) -> list:
            return [model(Inputs(words, characters, pieces))]

        return Network(
            call,
            inputs,
            {"tags": "Places in tags. Entities are in BIOES."},
            tables | {"tags": known.tags.names},
        )

    def evaluate(self, data: Any, *, include_seen: bool = False, **reading: Any) -> dict[str, Any]:
        """What the run was trained or validated on is not scored, unless `include_seen`."""
        config, notes = self.config.replaced(reading), list[str]()
        data = held_out_part(files_by_part(data), "test", data)
        given = read_part(data, config)
        rows = unseen([" ".join(s) for s in given.tokens], self.folder, include_seen, notes)
        note_all(notes)
        tokens, tags = ([side[row] for row in rows] for side in given[:2])
        scores.require_known(tags, self.features.tags, "this data")
        tags = list(map(self.features.tags.in_own_scheme, tags))
        truth = tokens, tags, self.lexicon, bool(self.features.tags.prefixes)
        own, other = (
            tagged(self.inference, self.features, tokens),
            scores.baseline(self.lexicon, tokens),
        )
        baselines = {scores.BASELINE: scores.totals(scores.ratios(other, *truth))}
        return scores.totals(scores.ratios(own, *truth)) | {"baselines": baselines}


def _entities(text: Any, tokens: list[str], tags: list[str]) -> list[dict[str, Any]]:
    text = text if isinstance(text, str) else " ".join(tokens)
    places = list(spans(text, tokens))
    found = [
        (kind, places[first][0], places[last - 1][1]) for kind, first, last in entities_in(tags)
    ]
    return [
        {"text": text[start:end], "type": kind, "start": start, "end": end}
        for kind, start, end in found
    ]
