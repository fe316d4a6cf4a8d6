"""IMDB's bidirectional LSTM in PyTorch, tuned: batches of one length, and no mask."""

import collections
import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from commands import obey
from descent import by_length, fit, padded, shuffled
from torch import Tensor, nn
from torch.nn.functional import dropout

WORDS, LONGEST, EPOCHS = 20_000, 600, 4


class Classifier(nn.Module):
    def __init__(self, words: list[str]) -> None:
        super().__init__()
        self.index = {word: id for id, word in enumerate(words, 2)}
        self.table, self.cells = nn.Embedding(WORDS, 256), nn.LSTM(256, 32, bidirectional=True)
        self.head = nn.Linear(64, 1)
        nn.init.uniform_(self.table.weight, -0.05, 0.05)

    def ids(self, texts: list[list[str]]) -> list[list[int]]:
        return [[self.index.get(word, 1) for word in text] for text in texts]

    def forward(self, ids: Tensor) -> Tensor:
        ids = ids.masked_fill(torch.rand(ids.shape) < 0.1 * self.training, 1)
        last = self.cells(self.table(ids))[1][0].transpose(0, 1).flatten(1)
        return self.head(dropout(last, 0.5, self.training))[:, 0]

    @torch.inference_mode()
    def chances(self, ids: list[list[int]]) -> np.ndarray:
        found = np.empty(len(ids))
        for batch in by_length(ids, 32):
            found[batch] = self(padded(ids, batch)).sigmoid().numpy()
        return found


def words_of(texts: pd.Series) -> list[list[str]]:
    return [re.findall(r"[\w']+", t.lower().replace("<br />", " "))[:LONGEST] for t in texts]


def train(folder: Path, *files: str) -> dict:
    """The last epoch is kept, so there is no validation to pay for."""
    reviews, test = (pd.read_json(file, lines=True) for file in files)
    reviews = reviews.sample(frac=0.8, random_state=0)
    texts, labels = words_of(reviews.text), torch.tensor((reviews.label == "pos").to_numpy("f"))
    counts = collections.Counter(word for text in texts for word in text)
    model = Classifier([word for word, _ in counts.most_common(WORDS - 2)])
    ids = model.ids(texts)

    def loss(batch: np.ndarray) -> Tensor:
        logits = model(padded(ids, batch))
        return nn.functional.binary_cross_entropy_with_logits(logits, labels[batch])

    fit(model, loss, shuffled(by_length(ids, 32), EPOCHS), lr=0.003)
    torch.save(model, folder / "model")
    chances = model.chances(model.ids(words_of(test.text)))
    return {"accuracy": ((chances > 0.5) == (test.label == "pos")).mean()}


def predict(folder: Path, file: str) -> None:
    model = torch.load(folder / "model", weights_only=False)
    ids = model.ids(words_of(pd.read_json(file, lines=True).text))
    np.savetxt(folder / "predicted", model.chances(ids), "%.6f")


obey(train, predict)
