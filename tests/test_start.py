"""Every task as a user starts it: in a process of its own, with XLA's full optimisation."""

from pathlib import Path

import pandas as pd
import pytest

AS_USERS_HAVE_IT = {"XLA_FLAGS": "", "JAX_DEFAULT_MATMUL_PRECISION": "default"}


@pytest.fixture
def jobs(weather, reviews, topics, numbers, tagged):
    text = pd.DataFrame({"text": topics[:300]})
    return {
        "forecast": ("forecast", weather[["time", "temp"]], {}),
        "forecast without dates": ("forecast", weather[["temp"]], {}),
        "sentiment": ("sentiment", reviews, {}),
        "sentiment with a cell": ("sentiment", reviews, {"model": "gru", "hidden": 8}),
        "word2vec": ("word2vec", text, {"objective": "softmax"}),
        "tag": ("tag", pd.DataFrame(tagged, columns=["tokens", "tags"]), {"hidden": 8}),
        "lm": ("lm", text, {"hidden": 8}),
        "translate": ("translate", pd.DataFrame(numbers[:99], columns=["en", "fr"]), {"hidden": 8}),
    }


@pytest.mark.parametrize(
    "name",
    [
        "forecast",
        "forecast without dates",
        "sentiment",
        "sentiment with a cell",
        "word2vec",
        "lm",
        "translate",
        "tag",
    ],
)
def test_a_task_trains_and_reports(jobs, name, launch):
    task, table, flags = jobs[name]
    table.to_csv("data.csv", index=False)
    process = launch(task, env=AS_USERS_HAVE_IT, data="data.csv", out="run", epochs=1, **flags)
    output, notes = process.communicate()
    assert process.returncode == 0 and output.startswith("model"), notes


def test_a_damaged_cache_entry_is_replaced_in_silence(launch, weather_csv, tiny, tmp_path):
    def notes():
        env = {"SEQJAX_CACHE": str(tmp_path / "cache")}
        return launch("forecast", env=env, data=weather_csv, **tiny).communicate()[1]

    notes()
    entry = max(Path("cache/compiled").iterdir(), key=lambda file: file.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    assert "Warning" not in notes() and entry.stat().st_size > 100


def test_a_home_that_cannot_be_written_is_no_obstacle(launch, topics):
    Path("text.txt").write_text("\n".join(topics))
    env = dict.fromkeys(["SEQJAX_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"], "")
    process = launch("word2vec", env=env | {"HOME": "/dev/null"}, data="text.txt", epochs=1)
    notes = process.communicate()[1]
    assert process.returncode == 0 and "/dev/null" not in notes, notes
