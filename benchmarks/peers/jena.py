"""The textbook Jena experiment in Keras or PyTorch, once or looped over a grid.

Windows are views of one array, which is faster than a window loader.
"""

import itertools
import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from commands import obey

LOOKBACK, HORIZON, BATCH, EPOCHS, HIDDEN = 120, 24, 256, 10, 16


def with_keras(cell: str, rate: float, seed: int, train: tuple, valid: tuple, test: tuple) -> float:
    import keras

    layers = keras.layers
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    layer = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[cell](HIDDEN)
    model = keras.Sequential([layer, layers.Dense(1)])
    fast = {"jit_compile": True, "steps_per_execution": 16}
    model.compile(keras.optimizers.RMSprop(rate), "mse", metrics=["mae"], **fast)
    best = keras.callbacks.EarlyStopping("val_mae", patience=EPOCHS, restore_best_weights=True)
    model.fit(*train, BATCH, EPOCHS, verbose=0, validation_data=valid, callbacks=[best])
    return abs(model.predict(test[0], BATCH, verbose=0).ravel() - test[1]).mean()


def with_torch(cell: str, rate: float, seed: int, train: tuple, valid: tuple, test: tuple) -> float:
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    layer = getattr(nn, cell.upper())(train[0].shape[2], HIDDEN)
    model = nn.ModuleList([layer, nn.Linear(HIDDEN, 1)])
    optimizer, epochs = torch.optim.RMSprop(model.parameters(), rate, alpha=0.9), []

    def errors(part: tuple, rows: np.ndarray) -> torch.Tensor:
        x, y = (torch.from_numpy(array[rows]) for array in part)
        return model[1](layer(x.transpose(0, 1))[0][-1])[:, 0] - y

    def batches(rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(BATCH, len(rows), BATCH))

    @torch.inference_mode()
    def mae(part: tuple) -> float:
        return torch.cat([errors(part, b) for b in batches(np.arange(len(part[1])))]).abs().mean()

    for _ in range(EPOCHS):
        for rows in batches(torch.randperm(len(train[1])).numpy()):
            optimizer.zero_grad()
            errors(train, rows).square().mean().backward()
            optimizer.step()
        epochs.append((mae(valid), {k: v.clone() for k, v in model.state_dict().items()}))
    model.load_state_dict(min(epochs, key=lambda epoch: epoch[0])[1])
    return float(mae(test))


def train(folder: Path, library: str, file: str, cells: str, rates: str, seeds: str) -> dict:
    os.environ["KERAS_BACKEND"] = library
    table = pd.read_csv(file, index_col=0).astype("f")
    rows, target = len(table), table.columns.get_loc("T (degC)")
    mean, deviation = table[: rows // 2].mean(), table[: rows // 2].std()
    delay = LOOKBACK + HORIZON - 1

    def windows(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views = np.lib.stride_tricks.sliding_window_view(part, LOOKBACK, axis=0)
        return views[: len(part) - delay].transpose(0, 2, 1), part[delay:, target]

    scaled = np.ascontiguousarray((table - mean) / deviation)
    parts = [windows(part) for part in np.split(scaled, [rows // 2, rows * 3 // 4])]
    grid = [*itertools.product(cells.split(","), map(float, rates.split(",")), range(int(seeds)))]
    run = with_torch if library == "torch" else with_keras
    # A grid has a process a core, as seqjax's has.
    workers = joblib.Parallel(-1 if grid[1:] else 1, max_nbytes=None)
    errors = workers(joblib.delayed(run)(*arm, *parts) for arm in grid)
    return {"mae": float(np.mean(errors) * deviation.iloc[target])}


obey(train)
