"""Time and peak memory of one epoch on made-up data, at a usual size and at ten times it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import samples
from timing import Bench, apart, own, table

FORECAST = "forecast --series=series --time=time --target=value --lookback=48 --horizon=24"
SENTIMENT = "sentiment --text=text --label=label"
TRANSLATE = "translate --source=text --target=translation --tokenizer=words --beam=1 --hidden=64"
# What grows, the command, its file, the file's sizes, and which of those is multiplied.
CASES = [
    ("forecast: rows", FORECAST, "series.csv", (1, 50_000), 1),
    ("forecast: series", FORECAST, "series.csv", (200, 300), 0),
    ("sentiment: texts", SENTIMENT, "texts.csv", (10_000, 50, 20_000), 0),
    ("sentiment: vocabulary", SENTIMENT, "texts.csv", (20_000, 50, 20_000), 2),
    ("sentiment, GRU: length", f"{SENTIMENT} --model=gru", "texts.csv", (5000, 40, 20_000), 1),
    (
        "sentiment, several labels: texts",
        f"{SENTIMENT} --label=topics",
        "texts.csv",
        (5000, 20, 20_000),
        0,
    ),
    ("tag: sentences", "tag --text=text --label=tags", "texts.csv", (3000, 20, 20_000), 0),
    ("word2vec: lines", "word2vec", "text.txt", (50_000, 20, 20_000), 0),
    ("word2vec: vocabulary", "word2vec", "text.txt", (200_000, 20, 20_000), 2),
    ("lm: lines", "lm", "text.txt", (2000, 20, 20_000), 0),
    ("lm: vocabulary", "lm --tokenizer=words", "text.txt", (5000, 20, 2000), 2),
    ("lm, DeltaNet: lines", "lm --model=deltanet --hidden=64", "text.txt", (500, 20, 20_000), 0),
    ("translate: pairs", TRANSLATE, "texts.csv", (3000, 8, 2000), 0),
    ("translate: length", TRANSLATE, "texts.csv", (3000, 8, 2000), 1),
]


def row(name: str, command: str, file: str, sizes: tuple, grown: int) -> list[str]:
    found = []
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            make = samples.series if file == "series.csv" else samples.texts
            scaled = *sizes[:grown], sizes[grown] * factor, *sizes[grown + 1 :]
            data = apart(make, Path(scratch, file), *scaled)
            flags = f"--data={data}", f"--out={scratch}/run", "--epochs=1"
            found.append(own(Path(scratch), *command.split(), *flags))
    small, large = found
    pairs = (f"{small[k]:.1f}, {large[k]:.1f}" for k in ("seconds", "gigabytes"))
    return [name, f"{sizes[grown]:,}", *pairs]


def measure(bench: Bench) -> Iterator[str]:
    rows = (row(*case) for case in CASES[:: 5 if bench.quick else 1])
    yield from table("what grows | from | seconds: usual, ten times | peak GB", rows)
