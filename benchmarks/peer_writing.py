"""PyTorch's side of writing.py: the same models and jobs. The encoder is spared its mask."""

import json
import sys
from collections.abc import Callable

import torch
from timing import median_seconds
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.cells, self.head = (
            nn.Embedding(68, 64),
            nn.LSTM(64, 512),
            nn.Linear(512, 68),
        )

    def forward(self, ids: Tensor, state: object = None) -> tuple[Tensor, object]:
        outputs, state = self.cells(self.embedding(ids), state)
        return self.head(dropout(outputs, 0.25, self.training)), state


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(4000, 256), nn.Embedding(4000, 256)
        self.encoder = nn.LSTM(256, 256, 2, bidirectional=True, dropout=0.3)
        self.first, self.above = nn.LSTM(256, 256), nn.LSTM(768, 256)
        self.bridge, self.key, self.mix = (
            nn.Linear(512, 512),
            nn.Linear(512, 256),
            nn.Linear(768, 256),
        )
        self.drop = nn.Dropout(0.3)

    def encode(self, ids: Tensor) -> tuple[tuple, list]:
        steps, (last, _) = self.encoder(self.drop(self.source(ids)))
        steps, starts = (
            self.drop(steps).transpose(0, 1),
            self.bridge(torch.cat([*last[-2:]], 1)).tanh(),
        )
        states = [(h[None].contiguous(), torch.zeros_like(h)[None]) for h in starts.chunk(2, 1)]
        return (self.key(steps), steps), states

    def decode(self, ids: Tensor, memory: tuple, states: list) -> tuple[Tensor, list]:
        top, first = self.first(self.drop(self.target(ids)), states[0])
        top = self.drop(top)
        read = nn.functional.scaled_dot_product_attention(top.transpose(0, 1), *memory).transpose(
            0, 1
        )
        above, second = self.above(torch.cat([top, read], 2), states[1])
        mixed = self.drop(self.mix(torch.cat([top + self.drop(above), read], 2)).tanh())
        return mixed @ self.target.weight.T, [first, second]


def reduced() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=sys.argv[1] == "bfloat16")


def training(model: nn.Module, loss: Callable[[], Tensor]) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with reduced():
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    return median_seconds(step, 9)


def sample(model: LanguageModel, rows: int) -> None:
    ids, state = torch.full((1, rows), 2), None
    for _ in range(200):
        logits, state = model(ids, state)
        ids = torch.multinomial(logits[0].float().softmax(1), 1).T


def translate(model: Translator, sources: Tensor) -> None:
    ids, (memory, states) = torch.full((1, 128), 2), model.encode(sources)
    for _ in range(16):
        logits, states = model.decode(ids, memory, states)
        ids = logits.argmax(2)


def writing(work: Callable[[], None]) -> float:
    """With oneDNN or without, whichever is faster: it is slow to start a one-step call."""
    seconds = []
    for onednn in (True, False):
        with torch.inference_mode(), reduced(), torch.backends.mkldnn.flags(enabled=onednn):
            seconds.append(median_seconds(work, 1))
    return min(seconds)


torch.set_flush_denormal(True)
lm, text = LanguageModel(), torch.randint(68, (65, 64))
translator, (sources, targets) = Translator(), torch.randint(4000, (2, 16, 128))
found = {
    "lm training": training(
        lm, lambda: cross_entropy(lm(text[:-1])[0].flatten(0, 1), text[1:].flatten())
    ),
    "translate training": training(
        translator,
        lambda: cross_entropy(
            translator.decode(targets, *translator.encode(sources))[0].flatten(0, 1),
            targets.flatten(),
            label_smoothing=0.1,
        ),
    ),
    "lm writing 1": writing(lambda: sample(lm.eval(), 1)),
    "lm writing 64": writing(lambda: sample(lm.eval(), 64)),
    "translate writing": writing(lambda: translate(translator.eval(), sources)),
}
print(json.dumps(found))
