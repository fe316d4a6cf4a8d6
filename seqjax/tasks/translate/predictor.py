"""A stored translator, put to work on new sentences."""

from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError
from seqjax.base.files import read_json
from seqjax.base.terminal import note_all
from seqjax.data.splits import unseen
from seqjax.tasks.task import Input, Network
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.tasks.translate.model import Search, Translator, longest_translation
from seqjax.tasks.translate.reading import read_held_out
from seqjax.tasks.translate.scores import score
from seqjax.tasks.translate.translating import Translating
from seqjax.text.codec import IDS, LINE_END, Codec
from seqjax.text.vocabulary import warn_of_unknown
from seqjax.training import checkpoints
from seqjax.training.inference import Inference


class Predictor:
    def __init__(self, config: TranslateConfig, folder: Path) -> None:
        params, self.config, self.folder = checkpoints.best_weights(folder), config, folder
        self.sides = read_json(folder / "sides.json")
        self.text_columns = self.sides[:1]
        source, target = Codec.load(folder / "source"), Codec.load(folder / "target")
        self.inference = Inference(
            Translator(config, (len(source), len(target))), params, config.precision
        )
        self.translating = Translating(self.inference, (source, target), config)

    def predict(self, texts: list[str], **options: Any) -> list[str]:
        """A line for each text."""
        warn_of_unknown(texts, self.translating.codecs[0].knows(texts), "translation")
        return self.translating(texts, self.config.replaced(options))

    def network(self, model: Translator, length: int) -> Network:
        def call(ids: Any) -> list:
            limits = longest_translation((ids > 0).sum(1) // (2 if order == "twice" else 1))
            penalty = np.full((len(ids), self.config.beam), self.config.length_penalty, np.float32)
            return [model.search(Search(ids, limits, penalty, np.zeros(len(ids))))]

        (source, target), order = self.translating.codecs, self.config.source_order
        inputs = {"source": Input((length,), np.int32, f"{IDS} The tokens' order: {order}.")}
        outputs = {"target": f"The translation's ids, then {LINE_END}, then 0 for padding."}
        tables = {"source": source.described(), "target": target.described()}
        return Network(call, inputs, outputs, tables)

    def evaluate(self, data: Any, *, include_seen: bool = False, **options: Any) -> dict[str, Any]:
        """What the run was trained or validated on is not scored, unless `include_seen`."""
        if "text" in options:
            raise UserError("To score, name the columns with --source and --target, not --text.")
        config = self.config.replaced(options)
        sides = () if options.keys() & {"source", "target"} else self.sides
        pairs = read_held_out(data, "test", config, sides)
        notes = list(pairs.notes)
        rows = unseen(pairs.sources, self.folder, include_seen, notes)
        note_all(notes)
        sources, references = (
            [side[row] for row in rows] for side in (pairs.sources, pairs.targets)
        )
        baselines = {"copy": score(sources, references, config.lowercase)}
        return score(self.translating(sources, config), references, config.lowercase) | {
            "baselines": baselines
        }
