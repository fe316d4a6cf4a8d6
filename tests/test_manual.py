"""The manual's examples, as they are printed."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from seqjax.tasks.table import TASKS

pytestmark = pytest.mark.usefixtures("without_plots")
DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    assert found
    return found


@pytest.fixture(autouse=True)
def files(weather, reviews, numbers, tagged, in_scratch_folder):
    reviews.to_csv("reviews.csv", index=False)
    Path("corpus.txt").write_text("\n".join(reviews.review))
    Path("pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in numbers[:99]))
    pd.DataFrame(tagged, columns=["tokens", "tags"]).to_json(
        "tagged.jsonl", orient="records", lines=True
    )
    Path("english.txt").write_text("one two\n")
    weather.rename(columns={"temp": "sales"}).to_csv("sales.csv", index=False)


@pytest.mark.parametrize(
    "page",
    [
        "forecast.md",
        "ablations.md",
        "sentiment.md",
        "word2vec.md",
        "lm.md",
        "translate.md",
        "tag.md",
    ],
)
def test_shell_examples(cli, page, tiny):
    small = [f"--{name}={tiny[name]}" for name in ("lookback", "horizon", "hidden", "batch_size")]
    quick = dict.fromkeys(TASKS, ["--epochs=1"]) | dict.fromkeys(
        ["translate", "tag", "lm"], ["--epochs=1", "--model=rnn"]
    )
    quick["ablate"] = ["--epochs=1", "--workers=1", "--noprofiles", *small]
    for line in "".join(examples(page, "sh")).splitlines():
        words = shlex.split(line)[1:]
        status, output, notes = cli(*words, *quick.get(words[0], []))
        assert status == 0 and (output or "Wrote" in notes or "--out" in line), notes


@pytest.mark.parametrize("page", ["python.md", "cells.md", "text.md", "library.md", "../README.md"])
def test_python_examples(page):
    for code in examples(page, "python"):
        exec(code, {})


def test_the_export_examples(cli):
    for line in examples("export.md", "sh")[0].splitlines():
        assert (
            cli(*shlex.split(line)[1:], *["--epochs=1", "--model=rnn"] * ("--data" in line))[0] == 0
        )
    for code in examples("export.md", "python"):
        exec(code, {})


def test_the_worked_task_runs_as_printed_and_with_the_printed_network(cli):
    Path("largest.py").write_text(examples("architecture.md", "python")[0])
    Path("mine.py").write_text(examples("own_code.md", "python")[0])
    train, evaluate, ablate = map(shlex.split, examples("architecture.md", "sh")[0].splitlines())
    assert cli(*train[1:])[0] == 0 and json.loads(cli(*evaluate[1:])[1])["accuracy"] > 0.9
    assert "model=gru" in cli(*ablate[1:], epochs=1, workers=1)[1]
    own = shlex.split(examples("own_code.md", "sh")[0].splitlines()[-1])
    assert cli(*own[1:], epochs=1, hidden=8)[0] == 0
