from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqjax
from seqjax.ablation.arms import _pooled
from seqjax.data.splits import split_parts
from seqjax.tasks.forecast.data.windows import fold_bounds, split_bounds
from seqjax.tasks.lm.config import LmConfig
from seqjax.tasks.lm.data import prepare
from seqjax.tasks.sentiment.config import SentimentConfig

pytestmark = pytest.mark.usefixtures("without_plots")


@given(st.lists(st.integers(1, 500), min_size=1, max_size=4), st.integers(2, 6), st.integers(1, 9))
def test_rolling_folds_never_rank_on_a_row_that_another_tests_on(lengths, folds, horizon):
    plain = split_bounds(("0.7", "0.15", "0.15"), np.array(lengths), horizon)
    every = [fold_bounds(plain, folds, fold + 1, horizon) for fold in range(folds)]
    assert (every[-1][3] == lengths).all() and (np.diff(every, axis=1) >= 0).all()
    assert all((earlier[3] <= later[1]).all() for earlier, later in pairwise(every))


def test_cross_validation_holds_out_each_text_once_and_keeps_one_test_part():
    texts, labels = [f"text {i % 90}" for i in range(100)], np.arange(100) % 90 // 30
    configs = [SentimentConfig(folds=3, fold=fold) for fold in (1, 2, 3)]
    splits = [split_parts({"train": texts}, config, 0.2, [], labels)[1] for config in configs]
    rows = np.concatenate([splits[0]["test"], *(split["valid"] for split in splits)])
    assert sorted(rows) == list(range(100))
    for split in splits:
        assert (split["test"] == splits[0]["test"]).all() and set(labels[split["valid"]]) == {
            0,
            1,
            2,
        }
        assert not {texts[i] for i in split["train"]} & {texts[i] for i in split["valid"]}


def test_a_language_models_folds_validate_on_what_follows_their_training_text(topics):
    given = {"train": "\n".join(topics)}
    first, last = (prepare(LmConfig(folds=2, fold=fold), given).streams for fold in (1, 2))
    assert len(first["test"]) == len(last["test"]) and len(first["train"]) < len(last["train"])
    assert len(first["train"]) + len(first["valid"]) == pytest.approx(len(last["train"]), abs=30)


def test_folds_are_pooled_into_one_table(weather):
    flags = {"data": weather, "target": "temp", "horizon": 4, "folds": 3}
    vary = {"model": ["ridge", "last_value"]}
    results = seqjax.ablate("forecast", vary=vary, seeds=2, workers=1, out="study", **flags)
    ridge = results.frame.query("model == 'ridge'")
    assert sorted(ridge.fold) == [1, 1, 2, 2, 3, 3] and ridge.valid_mae.nunique() == 3
    assert f"{ridge.valid_mae.mean():.4f} ±" in str(results) and "in 3 folds" in str(results)
    assert (
        seqjax.compare("study", out="page").rankings[0].standings == results.rankings[0].standings
    )
    with pytest.raises(seqjax.UserError, match="give --fold too"):
        seqjax.train("forecast", **flags)
    with pytest.raises(seqjax.UserError, match="--folds=100"):
        seqjax.ablate("forecast", **flags | {"folds": 100})


def test_folds_agree_in_their_metric_and_a_short_fold_is_one_example():
    values = np.random.default_rng(0).gamma(2, size=144) * (np.arange(144) >= 45)
    flags = {"data": pd.DataFrame({"y": values}), "model": "ridge", "horizon": 12, "folds": 3}
    results = seqjax.ablate("forecast", seeds=2, workers=1, **flags)
    assert {run.config.metric for run in results.arms[0].runs} == {"rmse"}
    assert "3 blocks of time" in str(results)


def test_a_shared_text_counts_once_however_its_folds_cut_it():
    assert _pooled([np.array([1.0, 1, 3, 3]), np.array([3.0, 5])], True) == pytest.approx([2, 4])


def test_single_runs_in_a_folder_named_for_their_fold_stay_apart(weather):
    for model in ("ridge", "theta"):
        flags = {"data": weather, "target": "temp", "horizon": 4, "folds": 2, "fold": 1}
        seqjax.train("forecast", model=model, out=f"cv/fold1/{model}", **flags)
    assert len(seqjax.compare("cv").arms) == 2
