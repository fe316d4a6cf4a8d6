"""Files of a chosen size: made-up data, and inputs for `predict`."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd


def series(path: Path, count: int, length: int) -> Path:
    """Noisy daily waves, an hour a row."""
    rng, hours = np.random.default_rng(0), np.arange(length)
    waves = np.sin(hours / 24 * 2 * np.pi + rng.uniform(0, 7, (count, 1)))
    values = waves * rng.uniform(1, 5, (count, 1)) + rng.normal(10, 0.5, waves.shape)
    times = pd.date_range("2000-01-01", periods=length, freq="h")
    index = pd.MultiIndex.from_product([range(count), times], names=["series", "time"])
    pd.DataFrame({"value": values.ravel().round(3)}, index).to_csv(path)
    return path


def texts(path: Path, count: int, length: int, words: int) -> Path:
    """A table of random sentences, each with labels, tags and a translation. Without a suffix of a
    table, only the sentences."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(10, words + 10)
    ids = rng.choice(words, (count, length), p=chances / chances.sum()).tolist()
    frame = pd.DataFrame({"text": [" ".join(f"w{id}" for id in row) for row in ids]})
    if path.suffix == ".txt":
        return _written(path, frame.text)
    frame = frame.assign(
        translation=frame.text.str.replace("w", "v"), label=np.arange(count) % 2 == 0
    )
    frame["tags"] = [" ".join(f"T{id % 17}" for id in row) for row in ids]
    frame["topics"] = [f"t{row[0] % 20}|t{row[1] % 20}" for row in ids]
    frame.to_csv(path, index=False)
    return path


def series_ends(source: Path, folder: Path, count: int) -> Path:
    return series(folder / "inputs.csv", count, 24)


def reviews(source: Path, folder: Path, count: int) -> Path:
    found = pd.read_json(source, lines=True)[["text"]]
    rows = found.iloc[np.arange(count) % len(found)]
    rows.to_json(folder / "inputs.jsonl", orient="records", lines=True)
    return folder / "inputs.jsonl"


def lines(source: Path, folder: Path, count: int, longest: int | None = None) -> Path:
    found = [line[:longest].strip() for line in source.read_text().split("\n") if line.strip()]
    return _written(folder / "inputs.txt", itertools.islice(itertools.cycle(found), count))


def prompts(source: Path, folder: Path, count: int) -> Path:
    return lines(source, folder, count, longest=12)


def _written(path: Path, lines: object) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path
