import importlib
from pathlib import Path

import numpy as np
import pytest

from seqjax.cli.comparing import AblateFlags
from seqjax.cli.flags import parse
from seqjax.tasks.table import TASKS, find_task

pytestmark = pytest.mark.usefixtures("without_plots")
EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS / "studies")
    return importlib.import_module


@pytest.mark.parametrize(
    "recipe", sorted(EXPERIMENTS.glob("*/*.flags")), ids=lambda path: path.stem
)
def test_every_flag_of_a_recipe_has_an_effect(recipe):
    config = TASKS.get(recipe.parent.name, TASKS["forecast"]).config
    if recipe.parent.name == "tasks":
        config = find_task(f"{recipe.with_suffix('.py')}:task").config
    flags = parse([f"--flagfile={recipe}"], config, AblateFlags).recipe
    base = {name: value for name, value in flags.items() if name not in AblateFlags.names()}
    varied = {flag.partition("=")[0] for flag in flags.get("vary", ())}
    dropped = config.create({}, base)[1].values()
    assert flags and all(reason[2:].partition("=")[0] in varied for reason in dropped)


def test_the_rnn_worked_by_hand_agrees_with_the_library(study):
    hand, library = study("by_hand").by_hand(), study("by_hand").by_library()
    np.testing.assert_allclose(hand[:2], library[:2], rtol=1e-4)
    assert hand[2] == pytest.approx(library[2], rel=1e-4)


def test_an_lstm_carries_a_gradient_further_than_a_plain_rnn(study):
    norms = study("gradient_distance").gradient_norms
    assert norms("lstm")[60] > 1000 * norms("rnn")[60]


def test_a_gru_learns_to_add(study):
    assert study("adding").final_error("gru", 20) < 0.01


@pytest.mark.parametrize("case", [(1, 1500, 0.8, 0), (20, 150, 0.8, 0)])
def test_the_interval_of_a_gap_covers_the_truth(study, case):
    assert 0.9 <= study("intervals").coverage(*case, repeats=100) <= 0.98


def test_the_benchmarks_step_takes_the_steps_that_it_is_timed_for(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS.parent / "benchmarks")
    benchmark, losses = importlib.import_module("own_step"), []
    read = benchmark.chunks.read_stats
    monkeypatch.setattr(benchmark.chunks, "read_stats", lambda *a: losses.extend(read(*a).loss_sum))
    x, y = np.ones((4, 3, 2), np.float32), np.ones((4, 1), np.float32)
    benchmark.own_step(benchmark.Case("rnn", 4, 3, 2, 4), x, y)(5)
    assert len(losses) == 5 and losses[-1] < losses[0]
