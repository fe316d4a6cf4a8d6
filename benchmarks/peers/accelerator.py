"""PyTorch's side of accelerator.py, on a GPU if there is one. It prints seconds as JSON."""

import json
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_default_device(DEVICE)
torch.set_float32_matmul_precision("high")


def median_seconds(work: Callable[[], object], turns: int = 3) -> float:
    """After one call to warm up."""
    work()
    return float(np.median(timeit.repeat(work, number=1, repeat=turns)))


class Looped(nn.Module):
    """What cuDNN lacks: an LSTM with recurrent dropout, or Cho's GRU, as a user's own cell."""

    def __init__(self, cell: str, features: int, hidden: int, rate: float) -> None:
        super().__init__()
        self.cell, self.hidden, self.rate = cell, hidden, rate
        self.lstm = nn.LSTMCell(features, hidden)
        self.gates, self.new = (
            nn.Linear(features + hidden, 2 * hidden),
            nn.Linear(features + hidden, hidden),
        )

    def forward(self, xs: Tensor) -> tuple[Tensor]:
        h = c = xs.new_zeros(xs.shape[1], self.hidden)
        keep = nn.functional.dropout(torch.ones_like(h), self.rate)
        for x in xs:
            if self.cell == "lstm":
                h, c = self.lstm(x, (h * keep, c))
            else:
                reset, stay = self.gates(torch.cat([x, h], 1)).sigmoid().chunk(2, 1)
                h = torch.lerp(self.new(torch.cat([x, reset * h], 1)).tanh(), h, stay)
        return (h[None],)


def trainer(cell: str, xs: Tensor, ys: Tensor, hidden: int, rate: float) -> Callable[[], None]:
    """A step on whatever `xs` and `ys` hold. On a GPU it is replayed as one CUDA graph."""
    fused = None if rate else {"lstm": nn.LSTM, "gru": nn.GRU}.get(cell)
    cells = fused(xs.shape[2], hidden) if fused else Looped(cell, xs.shape[2], hidden, rate)
    head = nn.Linear(hidden, ys.shape[1])
    weights = [*cells.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(weights, fused=True, capturable=DEVICE == "cuda")

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(head(cells(xs)[0][-1]), ys).backward()
        optimizer.step()

    if DEVICE != "cuda":
        return step
    with torch.cuda.stream(side := torch.cuda.Stream()):
        for _ in range(3):
            step()
    side.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph.replay


def finished() -> None:
    torch.zeros(1).item()


def step_seconds(
    cell: str, batch: int, steps: int, features: int, hidden: int, rate: float
) -> float:
    step = trainer(cell, torch.randn(steps, batch, features), torch.randn(batch, 1), hidden, rate)
    return median_seconds(lambda: [*(step() for _ in range(10)), finished()]) / 10


def ablation_seconds(file: str, runs: int, steps: int) -> float:
    start, series = (
        time.perf_counter(),
        torch.tensor(np.loadtxt(file, skiprows=1), dtype=torch.float32),
    )
    windows, xs, ys = series.unfold(0, 72, 1), torch.zeros(48, 64, 1), torch.zeros(64, 24)
    for _ in range(runs):
        step = trainer("lstm", xs, ys, 32, 0)
        for rows in torch.randint(len(windows), (steps, 64)):
            xs[..., 0], ys[:] = windows[rows, :48].T, windows[rows, 48:]
            step()
    finished()
    return time.perf_counter() - start


def word2vec_seconds(file: str) -> float:
    """An epoch of skip-gram pair by pair, with word2vec's usual settings and sparse gradients."""
    start = time.perf_counter()
    ids = torch.tensor(np.unique(Path(file).read_text().split(), return_inverse=True)[1])
    counts = torch.bincount(ids).float()
    ratio = 1e-3 * len(ids) / counts
    ids = ids[torch.rand(len(ids)) < (ratio.sqrt() + ratio)[ids]]
    inputs, outputs = tables = [nn.Embedding(len(counts), 100, sparse=True) for _ in range(2)]
    optimizer = torch.optim.SGD([table.weight.requires_grad_() for table in tables], 1e-3)
    signs = torch.tensor([1, -1, -1, -1, -1, -1])
    for places in (torch.randperm(len(ids) - 10) + 5).repeat(6).split(16_384):
        sides = torch.randint(2, places.shape) * 2 - 1
        near = ids[places + sides * torch.randint(1, 6, places.shape)]
        noise = torch.multinomial(counts**0.75, 5 * len(places), True).view(-1, 5)
        scores = (outputs(torch.column_stack([near, noise])) * inputs(ids[places])[:, None]).sum(2)
        optimizer.zero_grad()
        nn.functional.softplus(-signs * scores).sum().backward()
        optimizer.step()
    finished()
    return time.perf_counter() - start


job, *arguments = json.loads(sys.argv[1])
print(json.dumps({"seconds": globals()[f"{job}_seconds"](*arguments)}))
