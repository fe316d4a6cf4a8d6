"""The textbook Jena experiment in Keras, once or looped over a grid. Run by jena.py.

Windows are views of one array, which is faster than Keras's own window loader. Only training and
testing are timed: not start-up, and not reading the file.
"""

import itertools
import json
import sys
import time

import keras
import numpy as np
import pandas as pd

LOOKBACK, HORIZON, BATCH, EPOCHS, HIDDEN = 120, 24, 256, 10, 16
CELLS = {"rnn": keras.layers.SimpleRNN, "gru": keras.layers.GRU, "lstm": keras.layers.LSTM}


def main(file: str, cells: str, rates: str, seeds: str) -> None:
    table = pd.read_csv(file, index_col=0).astype("f")
    rows, target = len(table), table.columns.get_loc("T (degC)")
    mean, deviation = table[: rows // 2].mean(), table[: rows // 2].std()
    delay = LOOKBACK + HORIZON - 1

    def windows(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views = np.lib.stride_tricks.sliding_window_view(part, LOOKBACK, axis=0)
        return views[: len(part) - delay].transpose(0, 2, 1), part[delay:, target]

    scaled = ((table - mean) / deviation).to_numpy("f")
    train, valid, (x, y) = map(windows, np.split(scaled, [rows // 2, rows * 3 // 4]))
    start, errors = time.perf_counter(), []
    for cell, rate, seed in itertools.product(
        cells.split(","), rates.split(","), range(int(seeds))
    ):
        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        model = keras.Sequential([CELLS[cell](HIDDEN), keras.layers.Dense(1)])
        model.compile(keras.optimizers.RMSprop(float(rate)), "mse", metrics=["mae"])
        best = keras.callbacks.EarlyStopping("val_mae", patience=EPOCHS, restore_best_weights=True)
        model.fit(*train, BATCH, EPOCHS, verbose=0, validation_data=valid, callbacks=[best])
        errors.append(abs(model.predict(x, BATCH, verbose=0).ravel() - y).mean())
    mae = float(np.mean(errors) * deviation.iloc[target])
    print(json.dumps({"seconds": time.perf_counter() - start, "mae": mae}))


if __name__ == "__main__":
    main(*sys.argv[1:])
