"""A stored classifier, put to work on new texts."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from seqjax.base.files import read_json
from seqjax.base.terminal import count, note, note_all
from seqjax.data.splits import unseen
from seqjax.tasks.sentiment.bag_model import BagModel
from seqjax.tasks.sentiment.baselines import Baselines
from seqjax.tasks.sentiment.config import BASELINES, SentimentConfig
from seqjax.tasks.sentiment.corpus import Texts, number_labels, unseen_classes
from seqjax.tasks.sentiment.features import Bags, Sequences
from seqjax.tasks.sentiment.reading import Labelled, read_held_out
from seqjax.tasks.sentiment.scores import score
from seqjax.tasks.sentiment.sequence_model import SequenceModel
from seqjax.text.vocabulary import warn_of_unknown
from seqjax.training import checkpoints


def model_class(config: SentimentConfig) -> Any:
    return BagModel if config.model == "bow" else SequenceModel


def _as_given(classes: list[str]) -> np.ndarray:
    """Whole numbers and truth values as such, so that they compare equal to a user's own."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in classes):
        return np.array(classes).astype(np.int64)
    return (
        np.array(classes) == "True"
        if set(classes) == {"True", "False"}
        else np.array(classes, object)
    )


class Predictor:
    def __init__(self, config: SentimentConfig, folder: Path) -> None:
        self.config, self.folder = config, folder
        calibration = folder / "calibration.json"
        self.is_baseline = config.model in BASELINES
        is_ready = self.is_baseline and calibration.exists()
        best = None if is_ready else checkpoints.best_weights(folder)
        self.temperature = read_json(calibration)["temperature"] if calibration.exists() else 1
        self.labels = read_json(folder / "labels.json")
        self.classes: list[str] = self.labels["classes"]
        self.text_columns = self.labels["text"]
        self.others: Sequence[Predictor] = ()
        if best:
            kind: Any = Bags if config.model == "bow" else Sequences
            self.features = kind.load(folder / "features", config)
            model = model_class(config)(config, len(self.features), len(self.classes))
            self.classify = model.classifier(best, self.features)

    def average_with(self, others: Sequence[Predictor]) -> None:
        """They differ from this one only in their seed."""
        self.others = others

    def predict(self, texts: list[str]) -> pd.DataFrame:
        """A row for each text: its label, then each class's probability."""
        given, features = Texts(texts), self._baselines.bags if self.is_baseline else self.features
        logits = self._logits(given) if texts else np.zeros((0, len(self.classes)))
        warn_of_unknown(texts, features.knows(given), "label")
        names = [f"{name} " if name == "label" else name for name in self.classes]
        table = pd.DataFrame(special.softmax(logits.astype(float), axis=1).round(6), columns=names)
        table.insert(0, "label", _as_given(self.classes)[logits.argmax(1)])
        if empty := sum(not text.strip() for text in texts):
            note(f"Note: a label is only a guess for {count(empty, 'empty text')}.")
        return table

    def evaluate(self, data: Any, *, include_seen: bool = False, **reading: Any) -> dict[str, Any]:
        """Texts that the run was trained or validated on are not scored, unless `include_seen`."""
        like = Labelled([], [], tuple(self.labels["text"]), self.labels["label"])
        found = read_held_out(data, "test", self._reading(reading), like)
        notes = list(found.notes)
        rows = unseen(found.texts, self.folder, include_seen, notes)
        labels, names = number_labels([found.labels[row] for row in rows], self.classes)
        texts = Texts([found.texts[row] for row in rows])
        notes += unseen_classes(labels, names, len(self.classes), "this data")
        note_all(notes)
        fitted = (self.folder / "baselines/settings.json").exists()
        others = self._baselines.logits(self._baselines.bags(texts)) if fitted else {}
        baselines = {name: score(logits, labels) for name, logits in others.items()}
        return score(self._logits(texts), labels) | {"baselines": baselines}

    @functools.cached_property
    def _baselines(self) -> Baselines:
        return Baselines.load(self.folder / "baselines")

    def _logits(self, texts: Texts) -> np.ndarray:
        """Those of the seeds' mean probabilities."""
        seeds = [special.log_softmax(each._own_logits(texts), 1) for each in (self, *self.others)]
        return special.logsumexp(seeds, axis=0)

    def _own_logits(self, texts: Texts) -> np.ndarray:
        if self.is_baseline:
            logits = self._baselines.logits(self._baselines.bags(texts))[self.config.model]
        else:
            logits = self.classify(self.features(texts))
        return logits / self.temperature

    def _reading(self, given: dict[str, Any]) -> SentimentConfig:
        """Another file may name its columns otherwise, so the run's are only a first guess."""
        return self.config.replaced({"text": (), "label": ""} | given)
