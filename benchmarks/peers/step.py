"""A training step in PyTorch or Keras, with each one's fastest settings."""

import os
import sys
from collections.abc import Callable

import numpy as np
from cases import Case, serve


def torch_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None] | None:
    import torch

    if case.recurrent_dropout:
        return None
    torch.set_flush_denormal(True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    kind = {"rnn": torch.nn.RNN, "gru": torch.nn.GRU, "lstm": torch.nn.LSTM}[case.cell]
    directions = 1 + case.bidirectional
    layer = kind(case.features, case.hidden, case.layers, bidirectional=case.bidirectional)
    layer, head = layer.to(device), torch.nn.Linear(case.hidden * directions, 1).to(device)
    adam = torch.optim.Adam([*layer.parameters(), *head.parameters()], fused=True)
    inputs = torch.tensor(x, device=device).transpose(0, 1).contiguous()
    targets = torch.tensor(y, device=device)
    # Padding comes last, so reading each sequence's last output is as good as packing, and faster.
    ends = torch.tensor(case.lengths() - 1), torch.arange(case.batch)

    def run(steps: int) -> None:
        for _ in range(steps):
            adam.zero_grad()
            outputs, final = layer(inputs)
            last = (final[0] if case.cell == "lstm" else final)[-directions:]
            last = [outputs[ends]] if case.masked else last
            loss = torch.nn.functional.mse_loss(head(torch.cat([*last], 1)), targets)
            loss.backward()
            adam.step()
        loss.item()

    return run


def keras_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None]:
    import keras

    layers = keras.layers
    kind = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[case.cell]
    model = keras.Sequential([keras.Input(x.shape[1:]), *[layers.Masking()] * case.masked])
    for above in reversed(range(case.layers)):
        layer = kind(
            case.hidden, recurrent_dropout=case.recurrent_dropout, return_sequences=above > 0
        )
        model.add(layers.Bidirectional(layer) if case.bidirectional else layer)
    model.add(layers.Dense(1))
    model.compile("adam", "mse", jit_compile=sys.argv[1].endswith("-xla") or "auto")
    x = x * case.mask()[..., None]

    def run(steps: int) -> None:
        for _ in range(steps):
            model.train_on_batch(x, y)

    return run


if __name__ == "__main__":
    if sys.argv[1] != "torch":
        os.environ["KERAS_BACKEND"] = sys.argv[1].split("-")[1]
    serve(torch_step if sys.argv[1] == "torch" else keras_step)
