"""One GRU for many series of one length in PyTorch: 24 steps in, 12 out."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from commands import obey
from descent import fit
from torch import Tensor, nn

LOOKBACK, HORIZON = 24, 12


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells, self.head = nn.GRU(1, 32), nn.Linear(32, HORIZON)

    def forward(self, past: Tensor) -> Tensor:
        spread, level = torch.std_mean(past, 1, keepdim=True)
        return self.head(self.cells(((past - level) / spread).T[..., None])[1][0]) * spread + level

    @torch.inference_mode()
    def many(self, past: Tensor) -> Tensor:
        return torch.cat([self(batch) for batch in past.split(1024)])


def read(file: str) -> pd.DataFrame:
    rows = pd.read_csv(file, parse_dates=["time"])
    return rows.pivot(index="series", columns="time", values="value").astype("f")


def train(folder: Path, file: str) -> dict:
    values, model = torch.tensor(read(file).to_numpy()), Forecaster()
    steps = values.shape[1]
    parts = values[:, : steps * 7 // 10], values[:, steps * 17 // 20 - LOOKBACK :]
    windows, test = (part.unfold(1, LOOKBACK + HORIZON, 1).flatten(0, 1) for part in parts)

    def loss(batch: Tensor) -> Tensor:
        return (model(windows[batch, :LOOKBACK]) - windows[batch, LOOKBACK:]).abs().mean()

    fit(model, loss, torch.randint(len(windows), (1200, 256)), lr=0.005)
    torch.save(model, folder / "model")
    return {"mae": (model.many(test[:, :LOOKBACK]) - test[:, LOOKBACK:]).abs().mean().item()}


def predict(folder: Path, file: str) -> None:
    model, table = torch.load(folder / "model", weights_only=False), read(file)
    ahead = model.many(torch.tensor(table.to_numpy()[:, -LOOKBACK:])).numpy()
    times = table.columns[-1] + pd.to_timedelta(np.arange(1, HORIZON + 1), "h")
    pd.DataFrame(ahead, table.index, times).stack().to_csv(folder / "predicted")


obey(train, predict)
