import re
from pathlib import Path

import pandas as pd
import pytest

PARITY = f"{Path(__file__).parents[2]}/experiments/tasks/parity.py:task"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("forecast --data=weather.csv --target=temp", r"2024-.* input .*\n(.*\n)+.* target "),
        ("sentiment --data=reviews.csv", r"(?m)^(bad|good): .*\nn-gram +id +value"),
        ("sentiment --data=reviews.csv --model=gru", r"(?m)^(awful|dull|great|lovely) +\d+ +1$"),
        ("word2vec --data=text.txt", r"(?m)^([a-d])\d +\d+ +\1\d (1|0\.\d)"),
        ("lm --data=text.txt", r"(?m)^'[a-d]' +\d+ +'\d' +\d+$"),
        ("translate --data=pairs.csv --tokenizer=words", r"'two' +\d+ +1 +'deux' +\d+ +1"),
        ("tag --data=tagged.csv", r"(?m)^[A-Z](\w+) +[a-z]\1 +\d+ .* [BS]-PER$"),
        (PARITY, r"inputs.0 +\(\d+"),
    ],
)
def test_it_shows_examples_and_writes_nothing(
    cli, command, shown, weather_csv, reviews, topics, numbers, tagged
):
    reviews.to_csv("reviews.csv", index=False)
    Path("text.txt").write_text("\n".join(topics))
    pd.DataFrame(numbers, columns=["en", "fr"]).to_csv("pairs.csv", index=False)
    pd.DataFrame(tagged, columns=["tokens", "tags"]).to_csv("tagged.csv", index=False)
    status, output, notes = cli(
        *command.split(" --")[:1], *(f"--{f}" for f in command.split(" --")[1:]), "--dry_run"
    )
    assert status == 0 and re.search(shown, output) and not Path("runs").exists(), output + notes
