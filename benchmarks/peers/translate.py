"""The Multi30k translator in PyTorch. A batch's sources have one length, so it needs no mask."""

from pathlib import Path

import numpy as np
import sacrebleu
import sentencepiece
import torch
from commands import obey
from descent import fit, initialize, of_one_length, padded, reduced, shuffled
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

TOKENS, END = 4000, 2
HIDDEN_MATRICES = "encoder|first|above|bridge|key|mix"
# Embedding, width, layers and dropout; epochs; the optimizer. "same" is multi30k_quick.flags.
RECIPES = {
    "usual": ((256, 256, 2, 0.3), 4, {"lr": 0.003}),
    "same": ((128, 192, 1, 0.15), 3, {"lr": 0.008, "muon": HIDDEN_MATRICES}),
}


class Translator(nn.Module):
    def __init__(self, narrow: int, hidden: int, layers: int, rate: float) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(TOKENS, narrow), nn.Embedding(TOKENS, narrow)
        self.encoder = nn.LSTM(narrow, hidden, layers, bidirectional=True, dropout=rate)
        self.first, self.layers, self.scale = nn.LSTM(narrow, hidden), layers, narrow**0.5
        self.above = nn.LSTM(3 * hidden, hidden) if layers > 1 else None
        self.bridge, self.key = (
            nn.Linear(2 * hidden, layers * hidden),
            nn.Linear(2 * hidden, hidden),
        )
        self.mix, self.drop = nn.Linear(3 * hidden, narrow), nn.Dropout(rate)
        for table in (self.source, self.target):
            nn.init.normal_(table.weight, std=1 / self.scale)
        self.bias = nn.Parameter(torch.zeros(TOKENS))
        initialize(self)

    def encode(self, ids: Tensor) -> tuple[tuple, list]:
        steps, (last, _) = self.encoder(self.drop(self.scale * self.source(ids)))
        steps, starts = self.drop(steps).transpose(0, 1), self.bridge(torch.cat([*last[-2:]], 1))
        states = [h[None].contiguous() for h in starts.tanh().chunk(self.layers, 1)]
        memory = self.key(steps), steps
        return memory, [(h, torch.zeros_like(h)) for h in states]

    def decode(self, ids: Tensor, memory: tuple, states: list) -> tuple[Tensor, list]:
        top, first = self.first(self.drop(self.scale * self.target(ids)), states[0])
        top = self.drop(top)
        read = scaled_dot_product_attention(top.transpose(0, 1), *memory).transpose(0, 1)
        after = [first]
        if self.above:
            above, second = self.above(torch.cat([top, read], 2), states[1])
            top, after = top + self.drop(above), [first, second]
        mixed = self.drop(self.mix(torch.cat([top, read], 2)).tanh())
        return nn.functional.linear(mixed, self.target.weight, self.bias), after


def lines_of(file: str) -> list[str]:
    return Path(file).read_text().lower().splitlines()


def pieces(folder: Path, language: str) -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(f"{folder}/{language}.model")


@torch.inference_mode()
@reduced()
def translated(model: Translator, folder: Path, lines: list[str]) -> list[str]:
    sources, found = pieces(folder, "de").encode(lines), {}
    for batch in of_one_length(sources, 256):
        ids = padded(sources, batch)
        (memory, states), written = model.encode(ids), [torch.full((1, len(batch)), END)]
        ended = torch.zeros(len(batch), dtype=bool)
        while not ended.all() and len(written) < 3 * len(ids) + 10:
            logits, states = model.decode(written[-1], memory, states)
            written.append(logits.argmax(2).masked_fill(ended, END))
            ended |= written[-1][0] == END
        found |= zip(batch, torch.cat(written).T.tolist(), strict=True)
    return pieces(folder, "en").decode([found[row] for row in range(len(lines))])


def train(folder: Path, recipe: str, prefix: str) -> dict:
    sizes, epochs, optimizer = RECIPES[recipe]
    sides = {language: lines_of(f"{prefix}_train.{language}") for language in ("de", "en")}
    for language, lines in sides.items():
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_prefix=f"{folder}/{language}",
            model_type="bpe",
            vocab_size=TOKENS,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
        )
    sources, targets = (pieces(folder, language).encode(lines) for language, lines in sides.items())
    model, targets = Translator(*sizes), [[END, *ids, END] for ids in targets]

    @reduced()
    def loss(batch: np.ndarray) -> Tensor:
        wanted = padded(targets, batch)
        logits, _ = model.decode(wanted[:-1], *model.encode(padded(sources, batch)))
        flat = logits.flatten(0, 1), wanted[1:].flatten()
        return cross_entropy(*flat, ignore_index=0, label_smoothing=0.1)

    deals = (shuffled(of_one_length(sources, 128, epoch), 1) for epoch in range(epochs))
    fit(model, loss, [batch for deal in deals for batch in deal], weight_decay=0.05, **optimizer)
    torch.save(model, folder / "model")
    written = translated(model, folder, lines_of(f"{prefix}_test.de"))
    return {"bleu": sacrebleu.corpus_bleu(written, [lines_of(f"{prefix}_test.en")]).score}


def predict(folder: Path, file: str) -> None:
    model = torch.load(folder / "model", weights_only=False)
    (folder / "predicted").write_text("\n".join(translated(model, folder, lines_of(file))))


obey(train, predict)
