"""The manual's examples, as they are printed."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    assert found
    return found


@pytest.fixture(autouse=True)
def sales(weather, in_scratch_folder):
    weather.rename(columns={"temp": "sales"}).to_csv("sales.csv", index=False)


@pytest.mark.parametrize("page", ["forecast.md", "ablations.md"])
def test_shell_examples(cli, page):
    for line in "".join(examples(page, "sh")).splitlines():
        words = shlex.split(line)[1:]
        quick = {"forecast": ["--epochs=3"], "ablate": ["--epochs=3", "--workers=1"]}
        status, output, notes = cli(*words, *quick.get(words[0], []))
        assert status == 0 and output, notes


@pytest.mark.parametrize("page", ["python.md", "cells.md"])
def test_python_examples(page):
    for code in examples(page, "python"):
        exec(code, {})
