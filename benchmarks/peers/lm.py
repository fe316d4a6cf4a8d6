"""An LSTM over characters in PyTorch: the usual recipe, or that of shakespeare_quick.flags."""

from pathlib import Path

import pandas as pd
import torch
from commands import obey
from descent import by_length, fit, padded, reduced
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

BATCH, WRITTEN = 64, 20
# Width, dropout, chunk, epochs, and the optimizer's settings.
RECIPES = {
    "usual": (512, 0.25, 64, 3, {"lr": 0.004, "weight_decay": 0.3}),
    "same": (192, 0, 32, 1, {"lr": 0.02, "weight_decay": 0.1, "muon": "cells"}),
}


class LanguageModel(nn.Module):
    def __init__(self, letters: list[str], hidden: int, rate: float) -> None:
        super().__init__()
        self.letters, self.index = letters, {letter: id for id, letter in enumerate(letters)}
        self.table, self.cells = nn.Embedding(len(letters), 64), nn.LSTM(64, hidden)
        self.head, self.rate = nn.Linear(hidden, len(letters)), rate

    def forward(self, ids: Tensor, state: object = None) -> tuple[Tensor, list]:
        with reduced():
            outputs, state = self.cells(self.table(ids), state)
            logits = self.head(dropout(outputs, self.rate, self.training))
        return logits.float(), [part.detach() for part in state]


def columns(ids: Tensor, count: int) -> Tensor:
    return ids[: len(ids) // count * count].view(count, -1).T


def train(folder: Path, recipe: str, file: str) -> dict:
    text, (hidden, rate, length, epochs, optimizer) = Path(file).read_text(), RECIPES[recipe]
    model, state = LanguageModel(sorted(set(text)), hidden, rate), None
    ids = torch.tensor([model.index[letter] for letter in text])
    streams, test = columns(ids[: len(ids) * 9 // 10], BATCH), columns(ids[-len(ids) // 20 :], 16)

    def loss(start: int) -> Tensor:
        nonlocal state
        chunk = streams[start : start + length + 1]
        logits, state = model(chunk[:-1], state)
        return cross_entropy(logits.flatten(0, 1), chunk[1:].flatten())

    starts = [*range(0, len(streams) - length, length)] * epochs
    fit(model, loss, starts, **optimizer)
    torch.save(model, folder / "model")
    with torch.inference_mode():
        return {"loss": cross_entropy(model(test[:-1])[0].flatten(0, 1), test[1:].flatten()).item()}


@torch.inference_mode()
def predict(folder: Path, file: str) -> None:
    model = torch.load(folder / "model", weights_only=False)
    prompts = pd.Series(Path(file).read_text().splitlines())
    ids = [[model.index[letter] for letter in "\n" + prompt] for prompt in prompts]
    written = torch.empty(len(ids), WRITTEN, dtype=int)
    for batch in by_length(ids, 512):
        last, state = padded(ids, batch, "left"), None
        for place in range(WRITTEN):
            logits, state = model(last, state)
            last = torch.multinomial((logits[-1] / 0.8).softmax(1), 1).T
            written[batch, place] = last[0]
    texts = ["".join(model.letters[id] for id in row) for row in written.tolist()]
    pd.DataFrame({"prompt": prompts, "continuation": texts}).to_csv(folder / "predicted")


obey(train, predict)
