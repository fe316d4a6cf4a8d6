import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.tasks.tag import data
from seqjax.tasks.tag.config import TagConfig
from seqjax.training import checkpoints

SMALL = {
    "embedding": 8,
    "filters": 8,
    "hidden": 8,
    "dropout": 0,
    "learning_rate": 0.03,
    "epochs": 8,
}


@pytest.fixture(scope="module")
def run(tagged, tmp_path_factory):
    return seqjax.train("tag", data=tagged, crf=True, out=tmp_path_factory.mktemp("tag"), **SMALL)


def test_it_tags_unseen_names_by_their_letters_and_context(run, tagged):
    test, baseline = run.metrics["test"], run.metrics["baselines"]["most_frequent"]
    assert test["f1"] > 0.95 and test["unseen_accuracy"] > 0.95 > 0.8 > baseline["f1"]
    assert seqjax.load(run.path).evaluate(tagged) == test | {
        "baselines": {"most_frequent": baseline}
    }
    assert "/B-PER" in (run.path / "report.html").read_text()


def test_entities_have_their_offsets_in_the_raw_text(run, cli):
    texts = ["  we saw  Kemo Dilu in北京.", "", "we saw Bame " * 900]
    Path("new.txt").write_text("\n".join(texts))
    assert cli("predict", run.path, data="new.txt", out="tags.jsonl")[0] == 0
    first, empty, long = map(json.loads, Path("tags.jsonl").read_text().splitlines())
    assert first["entities"] == [
        {"text": "Kemo Dilu", "type": "PER", "start": 10, "end": 19},
        {"text": "北京", "type": "LOC", "start": 22, "end": 24},
    ]
    assert empty == {"tokens": [], "tags": [], "entities": []} and len(long["tags"]) == 2700
    assert cli("predict", run.path, data="new.txt", out="tags.csv")[0] == 0
    assert json.loads(pd.read_csv("tags.csv").tags[0]) == first["tags"]


def test_tokens_that_are_given_stay_whole(run):
    tokens = ["we", "saw", "U.S.-born", "a b"]
    Path("a.conll").write_text("\n".join(tokens[:3]))
    assert (
        run.predict([tokens]).tokens[0]
        == run.predict(pd.DataFrame({"tokens": [tokens]})).tokens[0]
        == tokens
    )
    Path("a.txt").write_text("".join(f"{token} O\n" for token in tokens[:3]))
    Path("a.csv").write_text("sentence,word\n" + "".join(f"1,{token}\n" for token in tokens[:3]))
    assert all(run.predict(name).tokens[0] == tokens[:3] for name in ("a.conll", "a.txt", "a.csv"))


def test_it_starts_from_vectors_and_from_a_language_model(tagged, language_model):
    Path("v.txt").write_text("saw 1 0 0 0 0 0 0 0\nwe 0 1 0 0 0 0 0 0\nzebra 0 0 1 0 0 0 0 0\n")
    settings = SMALL | {"epochs": 1, "learning_rate": 1e-9, "vectors": "v.txt", "model": "gru"}
    run = seqjax.train("tag", data=tagged, init_from=language_model, **settings)
    weights, table = checkpoints.best_weights(run.path), "embedding.table"
    assert weights[f"reader.{table}"] == pytest.approx(
        checkpoints.best_weights(language_model.path)[table], abs=1e-5
    )
    saw = 2 + json.loads((run.path / "features.json").read_text())["words"].index("saw")
    assert seqjax.load(run.path)._predictor.inference.weights["words.table"][-1].argmax() == 2
    assert abs(weights["words.table"][saw]).round(3).nonzero()[0].tolist() == [0]
    assert seqjax.load(run.path).evaluate(tagged)["accuracy"] == run.metrics["test"]["accuracy"]


def test_the_exported_tagger_is_fed_from_its_description(run):
    run.export("tagger", length=4)
    about, tokens = json.loads(Path("tagger.json").read_text()), ["we", "saw", "in", "北京"]
    words, spellings = (np.zeros([1, *i["shape"][1:]], "i") for i in about["inputs"])
    for place, token in enumerate(tokens):
        words[0, place] = about["vocabulary"].index(token)
        spellings[0, place, : len(token) + 2] = [
            about["characters"].index(c) for c in f"\n{token}\n"
        ]
    (tags,) = jax.export.deserialize(bytearray(Path("tagger").read_bytes())).call(words, spellings)
    assert [about["tags"][tag][2:] for tag in tags[0]] == [
        t[2:] for t in run.predict([tokens]).tags[0]
    ]


def test_tags_that_are_not_the_runs_are_refused(run):
    with pytest.raises(seqjax.UserError, match="is tagged NOUN"):
        run.evaluate([(["a", "b"], ["NOUN", "NOUN"])])
    with pytest.raises(seqjax.UserError, match="is tagged person"):
        run.evaluate([(["a", "b", "c"], ["B-person", "O", "O"])])


def test_tags_that_are_numbers_get_their_names():
    config = TagConfig(tag_names="O,B-PER")
    assert data.read_part([(["a", "b"], [1, 0])], config).tags == [["B-PER", "O"]]
