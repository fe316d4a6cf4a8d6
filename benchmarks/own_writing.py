"""seqjax's side of writing.py: seconds for one job, on random tokens."""

import json
import sys

import jax
import numpy as np
from timing import median_seconds

import seqjax
from seqjax.layers.decoding import Sampling
from seqjax.lm.config import LmConfig
from seqjax.lm.model import LanguageModel, Prompts
from seqjax.training import chunks, devices
from seqjax.training.applied import Applied, Skeleton
from seqjax.training.descent import start_descent
from seqjax.training.feeding import Bucket
from seqjax.translate.config import TranslateConfig
from seqjax.translate.model import Batch, Search, Translator

STEPS = 5


def training(parts: tuple, batches: np.ndarray) -> float:
    method, state, constants = parts
    state = devices.copied(state)

    def run() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(chunks.run_chunk(method, state, constants, batches, 0, 0))

    return median_seconds(run) / STEPS


def writing(model: object, given: tuple, method: str) -> float:
    applied = Applied.of(model, Skeleton.split(model)[1])
    return median_seconds(lambda: applied(given, len(given[0]), method))


def jobs(precision: str) -> dict[str, float]:
    rng, shared = np.random.default_rng(0), {"precision": precision, "average": 0}
    config = LmConfig(hidden=512, dropout=0.25, **shared).sized_for(1000, 64, 1000)
    model, text = LanguageModel(config, 68), rng.integers(3, 68, 10_000, np.int32)
    parts = start_descent(
        model, LanguageModel.loss, text, config, carried=model.network.initial_states(64)
    )
    found = {"lm training": training(parts, rng.integers(9000, size=(STEPS, 64)))}
    for rows in (1, 64):
        sampling = Sampling(*(np.full(rows, value, "f") for value in (1, 0, 0)))
        prompts = Prompts(text[: rows * 2].reshape(rows, 2), rng.random((rows, 200), "f"), sampling)
        found[f"lm writing {rows}"] = writing(model, prompts, "write")

    config = TranslateConfig(embedding=256, hidden=256, layers=2, dropout=0.3, **shared)
    model, ids = Translator(config, (4000, 4000)), rng.integers(3, 4000, (2, 1, 128, 16), np.int32)
    parts = start_descent(
        model, Translator.loss, [Bucket(Batch(*ids))], config.sized_for(1000, 128, 1000)
    )
    found["translate training"] = training(parts, np.zeros((STEPS, 2), int))
    # The end of the line is made unlikely, so that all 16 tokens are written.
    model.scorer.bias.get_value()[2] = -100
    search = Search(ids[0, 0], np.full(128, 16, np.int32), np.ones((128, 1), "f"))
    return found | {"translate writing": writing(model, search, "search")}


if __name__ == "__main__":
    seqjax.use_all_cores()
    print(json.dumps(jobs(sys.argv[1])))
