import json
from pathlib import Path

import jax
import numpy as np
import pytest
import sacrebleu

import seqjax
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.tasks.translate.model import Batch, Translator
from seqjax.tasks.translate.translating import legible
from seqjax.training.weights import merge, split

SMALL = {"tokenizer": "words", "embedding": 16, "hidden": 24, "dropout": 0, "beam": 2}
SMALL |= {"epochs": 6, "learning_rate": 0.02, "batch_size": 16, "max_length": 8}


@pytest.fixture(scope="module")
def run(numbers, tmp_path_factory):
    return seqjax.train("translate", data=numbers, out=tmp_path_factory.mktemp("run"), **SMALL)


def test_it_learns_and_reports_sacrebleus_score_of_its_own_file(run):
    written, wanted = (
        (run.path / f"{n}.txt").read_text().splitlines() for n in ("translations", "references")
    )
    assert (
        90
        < run.metrics["test"]["bleu"]
        == pytest.approx(sacrebleu.corpus_bleu(written, [wanted]).score)
    )
    assert run.metrics["baselines"]["copy"]["bleu"] == 0
    assert "Attention" in (run.path / "report.html").read_text()


def test_predict_writes_one_line_for_each_whatever_its_company(run, launch):
    lines = ["one two three four", "", "five four " * 30, "zebra\u2028\x0c!", "two two one five"]
    process = launch("predict", run.path, stdin=True, env={"PYTHONIOENCODING": "ascii"})
    found = process.communicate("\n".join(lines) + "\n")[0].split("\n")
    assert (
        len(found) == 6 and found[:2] == ["Un deux trois quatre", ""] and len(found[2].split()) > 30
    )
    assert [run.predict([line])[0] for line in lines] == found[:-1]


def test_evaluate_leaves_out_what_was_learned_from(run, numbers, cli):
    Path("a.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in numbers))
    found = json.loads(cli("evaluate", run.path, data="a.tsv")[1])
    assert found["examples"] == run.metrics["test"]["examples"]
    assert found["bleu"] == pytest.approx(run.metrics["test"]["bleu"])


@pytest.mark.parametrize(
    "settings",
    [
        {
            "attention": "additive",
            "model": "gru_simple",
            "beam": 1,
            "layers": 2,
            "source_order": "twice",
            "teacher_forcing": "1,0.5",
        },
        {
            "attention": "none",
            "model": "gru_simple",
            "source_order": "reversed",
            "bidirectional": False,
        },
    ],
    ids=["deep", "plain"],
)
def test_variants_learn(numbers, settings):
    assert seqjax.train("translate", data=numbers, **SMALL | settings).metrics["test"]["bleu"] > 25


def test_without_teacher_forcing_the_decoder_does_not_read_the_reference():
    config = TranslateConfig(embedding=4, hidden=4, dropout=0, teacher_forcing="1,0")
    graphdef, params, rates = split(Translator(config, (9, 9)))

    @jax.jit
    def coupling(params, rates, progress):
        """Zero if the loss of the second token does not depend on the first."""
        key = jax.random.key(0)
        model = merge(graphdef, params, rates, key, progress)
        batches = (
            Batch(np.array([[3, 4]]), np.array([t])) for t in ([3, 5], [4, 5], [3, 6], [4, 6])
        )
        a, b, c, d = (model.loss(batch, key, None)[0] for batch in batches)
        return abs(a - b - c + d)

    assert coupling(params, rates, 1.0) < 1e-5 < 1e-3 < coupling(params, rates, 0.0)


def test_an_attention_maps_labels_keep_thai_vowels_with_their_letters():
    assert legible(["▁ก", "ิน", "▁", "เ", "ธอ", "▁the"]) == (["กิน", "เธอ", "the"], [0, 2, 5])


def test_giving_up_on_a_batchs_stragglers_changes_no_translation(numbers, monkeypatch):
    run, texts = (
        seqjax.load(Path(__file__).parents[1] / "stored/translate_1"),
        [a for a, _ in numbers],
    )
    monkeypatch.setattr("seqjax.tasks.translate.translating._STRAGGLERS", 0.3)
    hasty = run.predict(texts)
    monkeypatch.setattr("seqjax.tasks.translate.translating._STRAGGLERS", 0)
    assert hasty == run.predict(texts)


def test_a_model_that_has_diverged_does_not_search_for_ever():
    run = seqjax.load(Path(__file__).parents[1] / "stored/translate_1")
    inference = run._predictor.inference
    inference.variables[0] = jax.tree.map(lambda array: array * np.nan, inference.variables[0])
    assert run.predict(["one two"], beam=1) == [""]
