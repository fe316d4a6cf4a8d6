"""A stored classifier, put to work on new texts."""

import dataclasses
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
from seqjax.tasks.sentiment.corpus import Texts
from seqjax.tasks.sentiment.decision import Decision
from seqjax.tasks.sentiment.features import Bags, Sequences
from seqjax.tasks.sentiment.labels import numbered, unseen_classes, values_of
from seqjax.tasks.sentiment.reading import Labelled, read_held_out
from seqjax.tasks.sentiment.scores import score
from seqjax.tasks.sentiment.sequence_model import SequenceModel
from seqjax.tasks.task import Network
from seqjax.text.vocabulary import warn_of_unknown
from seqjax.training import checkpoints
from seqjax.training.inference import Inference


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
        stored: dict = (
            read_json(calibration) if calibration.exists() else {"label_type": config.label_type}
        )
        self.decisions = {name: Decision(**d) for name, d in stored.pop("baselines", {}).items()}
        self.decision = Decision(**stored)
        self.labels = read_json(folder / "labels.json")
        self.classes: list[str] = self.labels["classes"]
        self.text_columns = self.labels["text"]
        self.others: Sequence[Predictor] = ()
        if best:
            kind: Any = Bags if config.model == "bow" else Sequences
            self.features = kind.load(folder / "features", config)
            model = model_class(config)(config, len(self.features), len(self.classes))
            self.classify = model.classifier(best, self.features)
            self._inference = functools.partial(model.inference, best, self.features)

    def average_with(self, others: Sequence[Predictor]) -> None:
        """They differ from this one only in their seed."""
        self.others = others
        offsets = np.broadcast_arrays(*(each.decision.offsets for each in (self, *others)))
        self.decision = dataclasses.replace(self.decision, offsets=np.mean(offsets, 0).tolist())

    def predict(self, texts: list[str]) -> pd.DataFrame:
        """A row for each text: its label or a list of them, then each class's probability."""
        given, features = Texts(texts), self._baselines.bags if self.is_baseline else self.features
        logits = self._logits(given) if texts else np.zeros((0, len(self.classes)))
        warn_of_unknown(texts, features.knows(given), "label")
        names = [f"{name} " if name == "label" else name for name in self.classes]
        table = pd.DataFrame(self.decision.probabilities(logits).round(6), columns=names)
        answers, classes = self.decision.answers(logits), _as_given(self.classes)
        lists = (classes[row > 0].tolist() for row in answers)
        table.insert(
            0, "label", classes[answers] if answers.ndim == 1 else pd.Series(lists, dtype=object)
        )
        if empty := sum(not text.strip() for text in texts):
            note(f"Note: a label is only a guess for {count(empty, 'empty text')}.")
        return table

    def evaluate(self, data: Any, *, include_seen: bool = False, **reading: Any) -> dict[str, Any]:
        """Texts that the run was trained or validated on are not scored, unless `include_seen`."""
        like = Labelled([], [], tuple(self.labels["text"]), self.labels["label"])
        found = read_held_out(data, "test", self._reading(reading), like)
        notes = list(found.notes)
        rows = unseen(found.texts, self.folder, include_seen, notes)
        labels, names = numbered(
            [found.labels[row] for row in rows], self.classes, self.config.label_type
        )
        texts = Texts([found.texts[row] for row in rows])
        notes += unseen_classes(labels, names, len(self.classes), "this data")
        note_all(notes)
        is_ordinal = self.config.label_type == "ordinal"
        truth, baselines = (labels, values_of(names, self.config.order) if is_ordinal else None), {}
        if (self.folder / "baselines/settings.json").exists():
            for name, logits in self._baseline_logits(texts).items():
                decision = self.decisions.get(name, Decision(self.config.label_type))
                logits = logits / decision.temperature
                baselines[name] = score(logits, decision.answers(logits), *truth)
        logits = self._logits(texts)
        return score(logits, self.decision.answers(logits), *truth) | {"baselines": baselines}

    def _baseline_logits(self, texts: Texts) -> dict[str, np.ndarray]:
        return self._baselines.logits(self._baselines.bags(texts), self.config.label_type)

    def network(self, model: Any, length: int) -> Network:
        call, inputs, tables = model.exported(self.features, length)
        outputs = {"logits": "Calibrated. Softmax gives probabilities, or for multilabel, sigmoid."}
        tables |= {"classes": self.classes, "label_type": self.config.label_type}
        tables["added_to_logits_to_choose_a_label"] = list(self.decision.offsets)
        return Network(
            lambda *arrays: [call(*arrays) / self.decision.temperature], inputs, outputs, tables
        )

    @functools.cached_property
    def inference(self) -> Inference | None:
        return self._inference() if not self.is_baseline else None

    @functools.cached_property
    def _baselines(self) -> Baselines:
        return Baselines.load(self.folder / "baselines")

    def _logits(self, texts: Texts) -> np.ndarray:
        """Those of the seeds' mean probabilities."""
        seeds = np.array([each._own_logits(texts) for each in (self, *self.others)], float)
        if self.config.label_type != "multilabel":
            return special.logsumexp(special.log_softmax(seeds, 2), axis=0)
        yes, no = (special.logsumexp(special.log_expit(x), axis=0) for x in (seeds, -seeds))
        return yes - no

    def _own_logits(self, texts: Texts) -> np.ndarray:
        if self.is_baseline:
            logits = self._baseline_logits(texts)[self.config.model]
        else:
            logits = self.classify(self.features(texts))
        return logits / self.decision.temperature

    def _reading(self, given: dict[str, Any]) -> SentimentConfig:
        """Another file may name its columns otherwise, so the run's are only a first guess."""
        return self.config.replaced({"text": (), "label": ""} | given)
