"""A stored word2vec run, put to work on new texts."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import Unfinished, UserError
from seqjax.base.files import read_json
from seqjax.base.terminal import count, note
from seqjax.data.passages import pieces
from seqjax.tasks.word2vec.config import Word2VecConfig
from seqjax.tasks.word2vec.corpus import Corpus
from seqjax.tasks.word2vec.model import Objective, Word2Vec
from seqjax.tasks.word2vec.rounds import Rounds, kept_shares
from seqjax.tasks.word2vec.scores import mean_loss
from seqjax.tasks.word2vec.sgd import noise_table
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vector_files import IN_A_RUN
from seqjax.text.vector_space import VectorSpace
from seqjax.training import checkpoints
from seqjax.training.inference import Inference


def objective_of(config: Word2VecConfig) -> Objective:
    negatives = config.negatives * (config.objective != "softmax")
    return Objective(config.model == "cbow", config.window, negatives)


class Predictor:
    def __init__(self, config: Word2VecConfig, folder: Path) -> None:
        if not (folder / IN_A_RUN).exists():
            raise Unfinished(folder)
        self.config, self.folder, self.text_columns = config, folder, config.text

    def predict(self, texts: list[str]) -> pd.DataFrame:
        """A row for each text: the mean of its words' vectors."""
        vectors = self._space.embed(texts)
        if unknown := int((~vectors.any(1)).sum()):
            note(f"Note: zeros for {count(unknown, 'text')} without a known word.")
        return pd.DataFrame(vectors.astype(float).round(7)).add_prefix("v")

    def evaluate(self, data: Any, **reading: Any) -> dict[str, Any]:
        config = self.config.replaced({"text": ()} | reading)
        text = pieces(data, config.encoding, config.text, self.text_columns)
        corpus, counted = (
            Corpus(text, Tokenizer.load(self.folder)),
            read_json(self.folder / "counts.json"),
        )
        counts = np.array(list(counted.values()))
        known = sum(corpus.counts.get(word, 0) for word in counted)
        if known < 2:
            raise UserError("This text has none of the run's words.")
        rounds = Rounds.of(
            corpus, list(counted), kept_shares(counts, config.subsample), config.window, 0
        )
        loss = mean_loss(objective_of(config), self._model, rounds, noise_table(counts))
        return {"loss": loss, "coverage": known / sum(corpus.counts.values())}

    @functools.cached_property
    def _space(self) -> VectorSpace:
        return VectorSpace.load(self.folder)

    @functools.cached_property
    def _model(self) -> Inference:
        best = checkpoints.best_weights(self.folder)
        words, width = best["inputs"].shape
        return Inference(Word2Vec(objective_of(self.config), words, width, 0), best)
