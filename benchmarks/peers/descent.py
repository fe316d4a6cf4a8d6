"""Training in PyTorch, with seqjax's schedule and clipping."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from cases import HAS_BFLOAT16
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

torch.manual_seed(0)
torch.set_flush_denormal(True)


class InFloat32(torch.overrides.TorchFunctionMode):
    """torch.optim.Muon always works in bfloat16, which some CPUs take many times as long for."""

    def __torch_function__(
        self, function: Callable, _: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        wide = {k: torch.float32 if v is torch.bfloat16 else v for k, v in (kwargs or {}).items()}
        return function(*args, **wide)


def fit(
    model: nn.Module, loss: Callable[..., Tensor], batches: Sequence, muon: str = "", **adam: float
) -> None:
    """Muon takes the matrices whose names match the pattern `muon`, and AdamW all the rest."""
    named = dict(model.named_parameters())
    hidden = [
        named.pop(n) for n in list(named) if muon and re.match(muon, n) and named[n].ndim == 2
    ]
    optimizers = [torch.optim.AdamW(named.values(), fused=True, **adam)]
    if hidden:
        optimizers.append(
            torch.optim.Muon(hidden, ns_steps=3, adjust_lr_fn="match_rms_adamw", **adam)
        )
    schedules = [
        OneCycleLR(each, adam["lr"], len(batches), pct_start=0.05, cycle_momentum=False)
        for each in optimizers
    ]
    model.train()
    for batch in batches:
        model.zero_grad()
        loss(batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizers[0].step()
        with contextlib.nullcontext() if HAS_BFLOAT16 or not hidden else InFloat32():
            for each in (*optimizers[1:], *schedules):
                each.step()
    model.eval()


@torch.no_grad()
def initialize(model: nn.Module) -> None:
    """As seqjax and Keras do, so that both sides start alike."""
    for layer in (each for each in model.modules() if isinstance(each, nn.LSTM | nn.Linear)):
        for name, weight in layer.named_parameters():
            if name.startswith("weight_hh"):
                nn.init.orthogonal_(weight)
            elif name.startswith("weight"):
                nn.init.xavier_uniform_(weight)
            else:
                weight.zero_()
                if name.startswith("bias_ih"):
                    weight.chunk(4)[1].fill_(1)  # The forget gate.


def by_length(rows: Sequence[Sequence], size: int) -> list[np.ndarray]:
    """Batches of rows of about one length."""
    return np.array_split(np.argsort(list(map(len, rows)), kind="stable"), -(-len(rows) // size))


def of_one_length(rows: Sequence[Sequence], size: int, seed: int = 0) -> list[np.ndarray]:
    """Batches that need no padding, and so no mask. Each seed deals them anew."""
    lengths, rng = np.array(list(map(len, rows))), np.random.default_rng(seed)
    groups = (rng.permutation(np.flatnonzero(lengths == length)) for length in np.unique(lengths))
    return [batch for group in groups for batch in np.array_split(group, -(-len(group) // size))]


def shuffled(batches: list, epochs: int) -> list:
    rng = np.random.default_rng(0)
    return [batches[place] for _ in range(epochs) for place in rng.permutation(len(batches))]


def padded(rows: Sequence[Sequence[int]], batch: np.ndarray, side: str = "right") -> Tensor:
    """Time is the first axis."""
    return nn.utils.rnn.pad_sequence([torch.tensor(rows[r]) for r in batch], padding_side=side)


def reduced() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16)
