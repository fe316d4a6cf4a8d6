"""Seconds for an epoch of IMDB's bidirectional LSTM: 20,000 reviews, in batches of 32.

PyTorch is tuned: batches of one length, no mask, fused Adam. Keras is as the textbook has it, with
every review padded to 600 tokens; it is timed on 40 batches, since all take equally long.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

WORDS, LONGEST = 20_000, 600


def torch_step() -> Callable:
    import torch
    from torch import nn

    torch.set_flush_denormal(True)
    parts = nn.Embedding(WORDS, 256), nn.LSTM(256, 32, bidirectional=True), nn.Linear(64, 1)
    optimizer = torch.optim.Adam(nn.ModuleList(parts).parameters(), fused=True)

    def step(ids: np.ndarray, labels: np.ndarray) -> None:
        steps = torch.from_numpy(ids[:, : (ids > 0).sum(1).max()]).T
        last = parts[1](parts[0](steps))[1][0].transpose(0, 1).flatten(1)
        logits = parts[2](nn.functional.dropout(last, 0.5))
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels)).backward()
        optimizer.step()

    return step


def keras_step() -> Callable:
    from keras import Sequential, layers

    reader = layers.Embedding(WORDS, 256, mask_zero=True), layers.Bidirectional(layers.LSTM(32))
    model = Sequential([*reader, layers.Dropout(0.5), layers.Dense(1, "sigmoid")])
    model.compile("rmsprop", "binary_crossentropy")
    return model.train_on_batch


peer, file = sys.argv[1:]
reviews = pd.read_json(file, lines=True).sample(20_000, random_state=0)
words = reviews.text.str.lower().str.replace("<br />", " ").str.findall(r"[\w']+")
index = {word: n for n, word in enumerate(words.explode().value_counts().index[: WORDS - 2], 2)}
ids = np.array([([index.get(w, 1) for w in text] + [0] * LONGEST)[:LONGEST] for text in words])
labels = (reviews.label == "pos").to_numpy("f")[:, None]
batches = np.random.default_rng(0).permutation(np.argsort((ids > 0).sum(1)).reshape(-1, 32))
step, timed = (torch_step(), batches) if peer == "torch" else (keras_step(), batches[:40])
step(ids[timed[0]], labels[timed[0]])
start = time.perf_counter()
for batch in timed:
    step(ids[batch], labels[batch])
print(json.dumps({"seconds": (time.perf_counter() - start) * len(batches) / len(timed)}))
