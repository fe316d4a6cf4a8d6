"""Training in PyTorch, with seqjax's default optimizer and schedule."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

torch.manual_seed(0)
torch.set_flush_denormal(True)


def fit(model: nn.Module, loss: Callable[..., Tensor], batches: Sequence, **adam: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, **adam)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, adam["lr"], len(batches), pct_start=0.05, cycle_momentum=False
    )
    model.train()
    for batch in batches:
        optimizer.zero_grad()
        loss(batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    model.eval()


def by_length(rows: Sequence[Sequence], size: int) -> list[np.ndarray]:
    """Batches of rows of about one length."""
    return np.array_split(np.argsort(list(map(len, rows)), kind="stable"), -(-len(rows) // size))


def shuffled(batches: list, epochs: int) -> list:
    rng = np.random.default_rng(0)
    return [batches[place] for _ in range(epochs) for place in rng.permutation(len(batches))]


def padded(rows: Sequence[Sequence[int]], batch: np.ndarray, side: str = "right") -> Tensor:
    """Time is the first axis."""
    return nn.utils.rnn.pad_sequence([torch.tensor(rows[r]) for r in batch], padding_side=side)


def reduced() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16)
