"""Stored models at work elsewhere."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import seqjax

pytestmark = pytest.mark.usefixtures("without_plots")
STORED = Path(__file__).parent / "stored"
WITHOUT_SEQJAX = """
import json, sys
sys.modules["seqjax"] = sys.modules["flax"] = None
import jax, numpy as np
about = json.load(open("model.jax.json"))
network = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
ids = np.zeros((3, about["inputs"][0]["shape"][1]), about["inputs"][0]["dtype"])
for row, text in enumerate(sys.argv[1:]):
    ids[row, : len(text.split())] = [about["vocabulary"].index(word) for word in text.split()]
print(json.dumps([network.call(some)[0].tolist() for some in (ids, ids[:1])]))
"""


def exported(run, **options):
    run.export("model.jax", **options)
    network = jax.export.deserialize(bytearray(Path("model.jax").read_bytes()))
    return network.call, json.loads(Path("model.jax.json").read_text())


def ids_of(tokens, vocabulary, length):
    return np.array([[*map(vocabulary.index, tokens), *[0] * (length - len(tokens))]], np.int32)


def test_a_classifier_runs_without_seqjax_at_any_batch_size(cli):
    run, texts = STORED / "sentiment_gru_1", ["one two two", "five", "four one three five two"]
    assert cli("export", run, out="model.jax", length=8)[0] == 0
    three, one = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_SEQJAX, *texts]))
    expected = seqjax.load(run).predict(texts).iloc[:, 1:]
    np.testing.assert_allclose(special.softmax(three, 1), expected, atol=1e-4)
    np.testing.assert_allclose(one, three[:1], atol=1e-4)
    assert "vectors convert" in cli("export", STORED / "word2vec_1", out="a")[2]


def test_a_bag_is_made_from_its_description(reviews):
    run = seqjax.train("sentiment", data=reviews, ngrams=1, char_ngrams=0, epochs=2)
    call, about = exported(run, length=2)
    ids = ids_of(["great", "film"], about["ngrams"], 2)
    values = np.float32(about["weights"])[ids]
    (logits,) = call(ids, values / np.linalg.norm(values))
    assert special.softmax(logits[0])[1] == pytest.approx(
        run.predict(["great film"]).good[0], abs=1e-4
    )


def test_a_forecast_is_made_from_its_description(weather, tiny):
    run = seqjax.train("forecast", data=weather, **tiny)
    call, about = exported(run)
    scales = {
        n: np.float32([about["scales"][c][n][0] for c in about["past"]])
        for n in ("centre", "spread", "unit", "zero", "size")
    }
    past = (weather[about["past"]][-8:].to_numpy("f") - scales["centre"]) / scales["spread"]
    days = (
        pd.date_range(weather.time.iloc[-8], periods=12, freq="h") - pd.Timestamp(0)
    ).total_seconds() / 86400
    assert about["known"] == [f"{f}(2 pi days since 1970 / 1)" for f in ("sin", "cos")]
    known = np.float32([np.sin(2 * np.pi * days), np.cos(2 * np.pi * days)]).T
    arrays = past, known, np.ones(8, bool), scales["unit"], scales["zero"], scales["size"]
    (forecast,) = call(*(array[None] for array in arrays))
    found = forecast[0, :, 0] * scales["spread"][0] + scales["centre"][0]
    np.testing.assert_allclose(found, run.predict(weather).iloc[:, 1], atol=1e-3)


def test_a_translator_searches_as_predict_does():
    run = seqjax.load(STORED / "translate_1")
    call, about = exported(run, length=12)
    source, target = run._predictor.translating.codecs
    (ids,) = call(source.encode(["one two three", "five four"]).padded(12))
    found = [target.decode(row[row > 2]).strip() for row in np.array(ids)]
    assert found == run.predict(["one two three", "five four"])


@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_a_language_model_takes_a_step_at_a_time(topics, model):
    sizes = {"hidden": 8, "embedding": 4, "max_length": 8, "epochs": 1, "steps_per_epoch": 9}
    run = seqjax.load(
        STORED / "lm_1"
        if model == "lstm"
        else seqjax.train("lm", data=topics[:99], model=model, optimizer="adamw", **sizes)
    )
    lm, ids = run.model(), np.random.default_rng(0).integers(2, len(run.codec), (2, 6), np.int32)
    (whole,), step, states = exported(run, length=6)[0](ids), jax.jit(lm.step), lm.initial_states(2)
    for time in range(6):
        states, logits = step(states, ids[:, time])
        np.testing.assert_allclose(logits, whole[:, time], atol=1e-4)


@pytest.mark.parametrize("out", ["a.txt", "b.txt", "run/config.json", "run/metrics"])
def test_an_export_replaces_neither_an_input_nor_a_record(out):
    record = json.loads(
        (file := Path(shutil.copytree(STORED / "lm_1", "run"), "config.json")).read_text()
    )
    record["settings"]["data"] = "a.txt,b.txt"
    file.write_text(json.dumps(record))
    with pytest.raises(seqjax.UserError, match="would replace"):
        seqjax.load("run").export(out)
