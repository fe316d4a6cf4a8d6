"""Every kind of cell in the tasks, and what is refused before training."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import seqjax
from seqjax.cells.config import BUILT_IN, CLASSIC
from seqjax.tasks.lm.config import LmConfig
from seqjax.tasks.lm.model import LanguageModel, scores_of
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.sequence_model import SequenceModel
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.tasks.translate.model import Search, Translator
from seqjax.text.codec import LINE_END
from seqjax.training.inference import Inference

pytestmark = pytest.mark.usefixtures("without_plots")
EXAMPLES = Path(__file__).parents[2] / "experiments/cells"
HEAD = "import jax.numpy as jnp, seqjax\n"


@pytest.mark.parametrize("model", [name for name in BUILT_IN if name not in CLASSIC])
def test_each_newer_model_traces_in_a_classifier_and_in_a_beam_search(model):
    ids = np.ones((2, 5), np.int32)
    config = SentimentConfig(model=model, hidden=8, embedding=4).with_model_defaults()
    classifier = SequenceModel(config, 9, 3)
    translator = Translator(TranslateConfig(model=model, hidden=8, layers=2), (9, 9))
    classifier.eval(), translator.eval()
    assert jax.eval_shape(lambda: classifier(ids)).shape == (2, 3)
    search = Search(ids, np.full(2, 9), np.ones((2, 3)), np.zeros(2))
    assert jax.eval_shape(lambda: translator.search(search)).shape == (2, 25)


@pytest.mark.parametrize("model", ["blind.py:cell", "mamba2"])
def test_a_decoder_starts_from_the_encoder_whatever_its_state(model):
    Path("blind.py").write_text(
        f"{HEAD}@seqjax.cell(mix=seqjax.Affine('xh'), initial=(0, 0))\n"
        "def cell(maps, state, x): return (jnp.tanh(maps.mix(x, state[1])),) * 2"
    )
    translator = Translator(TranslateConfig(model=model, hidden=8, attention="none"), (9, 9))
    translator.eval()

    def logits(sources):
        return translator._decode(np.full((2, 1), 2), *translator._encode(sources))[1]

    first, second = jax.jit(logits)(np.array([[3, 4], [5, 6]]))
    assert abs(first - second).max() > 1e-3


def test_a_language_model_is_scored_with_its_whole_context():
    Path("counter.py").write_text(
        f"{HEAD}init = lambda key, features, hidden: ({{}}, {{}}, jnp.zeros(hidden))\n"
        "cell = seqjax.Cell(init, lambda p, h, x, key: (h + x / 30,) * 2)"
    )
    model = LanguageModel(LmConfig(model="counter.py:cell", hidden=4, embedding=4), 7)
    model.eval()
    tokens = np.random.default_rng(0).integers(3, 7, 1500)
    total, count, _ = model.loss((np.append(LINE_END, tokens)[None], np.ones(1)), None, None)
    assert scores_of(Inference(model), tokens)["loss"] == pytest.approx(
        float(total / count), rel=1e-4
    )


def test_a_cells_options_are_flags_and_its_run_repeats_its_forecast(cli, weather_csv, tiny):
    model = f"{EXAMPLES}/peephole_lstm.py:lstm"
    flags = tiny | {"projection": 5, "strategy": "encoder_decoder", "recurrent_dropout": 0.1}
    assert cli("forecast", data=weather_csv, model=model, out="run", **flags)[0] == 0
    run = seqjax.load("run", model=model)
    assert (run.config.projection, run.config.zoneout) == (5, 0.1)
    np.testing.assert_allclose(run.predict(weather_csv).temp, pd.read_csv("run/forecast.csv").temp)


def test_a_complex_state_is_carried_saved_and_written_with(topics):
    flags = {"hidden": 8, "embedding": 8, "epochs": 1, "max_length": 16, "optimizer": "adamw"}
    run = seqjax.load(seqjax.train("lm", data=topics[:300], model="lru", **flags).path)
    assert run.config.block == "residual" and run.metrics["test"]["loss"] < 3.2
    assert len(run.predict(prompt="a1", length=5)) == 7


@pytest.mark.parametrize(
    ("step", "flags", "message"),
    [
        ("p.w(x).reshape(3, -1).ravel()", {}, "8 units: TypeError: cannot reshape"),
        ("jnp.sqrt(p.w(x))", {}, "NaN"),
        ("p.w(x) + h", {"recurrent_dropout": 0.1}, "no effect on this cell"),
        ("", {"model": "mingru", "recurrent_dropout": 0.1}, "no effect with --model=mingru"),
        ("", {"model": "mlstm", "heads": 3}, "multiple of --heads=3"),
        ("", {"model": "gru", "heads": 2}, "no effect with --model=gru"),
    ],
)
def test_a_cell_that_cannot_work_is_refused_before_a_run_is_made(
    weather, tiny, step, flags, message
):
    Path("mine.py").write_text(
        f"{HEAD}init = lambda key, n, size: ({{'w': jnp.ones((n, size))}}, {{}}, jnp.zeros(size))\n"
        f"cell = seqjax.Cell(init, lambda p, h, x, key: ({step or 'h'},) * 2)"
    )
    with pytest.raises(seqjax.UserError, match=message):
        seqjax.train(
            "forecast", data=weather, out="run", **{"model": "mine.py:cell"} | tiny | flags
        )
    assert not Path("run").exists()
