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

TOKENS, END, EPOCHS = 4000, 2, 4


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(TOKENS, 256), nn.Embedding(TOKENS, 256)
        self.encoder = nn.LSTM(256, 256, 2, bidirectional=True, dropout=0.3)
        self.first, self.above = nn.LSTM(256, 256), nn.LSTM(768, 256)
        self.bridge, self.key = nn.Linear(512, 512), nn.Linear(512, 256)
        self.mix, self.drop = nn.Linear(768, 256), nn.Dropout(0.3)
        for table in (self.source, self.target):
            nn.init.normal_(table.weight, std=1 / 16)
        self.bias = nn.Parameter(torch.zeros(TOKENS))
        initialize(self)

    def encode(self, ids: Tensor) -> tuple[tuple, list]:
        steps, (last, _) = self.encoder(self.drop(16 * self.source(ids)))
        steps, starts = self.drop(steps).transpose(0, 1), self.bridge(torch.cat([*last[-2:]], 1))
        states = [h[None].contiguous() for h in starts.tanh().chunk(2, 1)]
        memory = self.key(steps), steps
        return memory, [(h, torch.zeros_like(h)) for h in states]

    def decode(self, ids: Tensor, memory: tuple, states: list) -> tuple[Tensor, list]:
        top, first = self.first(self.drop(16 * self.target(ids)), states[0])
        top = self.drop(top)
        read = scaled_dot_product_attention(top.transpose(0, 1), *memory).transpose(0, 1)
        above, second = self.above(torch.cat([top, read], 2), states[1])
        mixed = self.drop(self.mix(torch.cat([top + self.drop(above), read], 2)).tanh())
        return nn.functional.linear(mixed, self.target.weight, self.bias), [first, second]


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


def train(folder: Path, prefix: str) -> dict:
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
    model, targets = Translator(), [[END, *ids, END] for ids in targets]

    @reduced()
    def loss(batch: np.ndarray) -> Tensor:
        wanted = padded(targets, batch)
        logits, _ = model.decode(wanted[:-1], *model.encode(padded(sources, batch)))
        flat = logits.flatten(0, 1), wanted[1:].flatten()
        return cross_entropy(*flat, ignore_index=0, label_smoothing=0.1)

    deals = (shuffled(of_one_length(sources, 128, epoch), 1) for epoch in range(EPOCHS))
    fit(model, loss, [batch for deal in deals for batch in deal], lr=0.003, weight_decay=0.05)
    torch.save(model, folder / "model")
    written = translated(model, folder, lines_of(f"{prefix}_test.de"))
    return {"bleu": sacrebleu.corpus_bleu(written, [lines_of(f"{prefix}_test.en")]).score}


def predict(folder: Path, file: str) -> None:
    model = torch.load(folder / "model", weights_only=False)
    (folder / "predicted").write_text("\n".join(translated(model, folder, lines_of(file))))


obey(train, predict)
