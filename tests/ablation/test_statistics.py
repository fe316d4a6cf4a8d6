import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from scipy import stats
from sklearn.metrics import f1_score

from seqjax.ablation.statistics import difference, estimate
from seqjax.report.example_scores import of_groups, of_ratio
from seqjax.tasks.sentiment.scores import by_example
from seqjax.tasks.translate.scores import by_sentence

samples = st.lists(st.integers(0, 1000), min_size=2, max_size=6, unique=True)


def by_seed(values):
    return np.array(values, float)[:, None]


def test_the_interval_of_three_seeds_by_hand():
    assert estimate([1, 2, 3])[:2] == pytest.approx((2, 4.3027 / 3**0.5), abs=1e-4)


def test_one_seed_has_no_interval_and_so_no_clear_difference():
    gap = difference(by_seed([5]), by_seed([1]))
    assert gap.mean == 4 and math.isnan(gap.margin) and not gap.excludes_zero


@given(samples, samples)
def test_seeds_alone_give_welchs_interval(one, other):
    mean, margin, _ = difference(by_seed(one), by_seed(other))
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(expected, abs=1e-6)


def test_examples_alone_give_the_paired_interval():
    other = np.random.default_rng(0).normal(size=20)
    one = other + np.arange(20) * np.tile([1, -1], 10)
    mean, margin, data_margin = difference(np.stack([one] * 3), np.stack([other] * 2))
    expected = stats.ttest_rel(one, other).confidence_interval()
    assert (mean - margin, mean + data_margin) == pytest.approx(expected)


def test_neighbours_that_are_alike_widen_the_interval():
    apart, together = (np.stack([f([0.0, 1], 8)] * 2) for f in (np.tile, np.repeat))
    assert estimate(together).margin == pytest.approx(estimate(apart).margin * (1 + 26 / 16) ** 0.5)


def test_seeds_that_agree_by_chance_do_not_make_a_gap_certain():
    one_mistake_each = 1 - np.eye(2, 100)
    assert not difference(np.ones((2, 100)), one_mistake_each).excludes_zero


def test_many_arms_widen_the_interval_by_tukeys_table():
    scores = by_seed([1, 2, 3])
    assert difference(scores, scores, 10).margin == pytest.approx(7.83 / 3**0.5, rel=1e-3)


@pytest.mark.parametrize(("seed", "example", "both"), [(1, 0, 0), (0, 0, 1), (0.3, 1, 1)])
def test_ten_identical_arms_seldom_show_one_behind(seed, example, both):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        arms = seed * rng.normal(size=(10, 3, 1)) + example * rng.normal(size=(10, 1, 16))
        arms = arms + both * rng.normal(size=(10, 3, 16))
        best = min(arms, key=np.mean)
        alarms += any(difference(arm, best, 10).excludes_zero for arm in arms)
    assert alarms <= 0.07 * 300


def test_an_open_gap_says_what_would_settle_it():
    seeds, examples = np.array([[-1], [0], [1]]), np.array([[-5, 5, -5, 5]])
    nothing = np.zeros((3, 4))
    by_seeds, by_data = (difference(nothing + 0.5 + noise, nothing) for noise in (seeds, examples))
    assert not (by_seeds.excludes_zero or by_data.excludes_zero)
    assert by_data.needs_more_data and not by_seeds.needs_more_data


def test_the_example_scores_of_a_mean_are_its_values():
    values = np.array([3.0, 1, 4, 1, 5])
    assert of_ratio(values, np.ones(5)) == pytest.approx(values)
    assert of_groups(lambda rows: values[rows].mean(), 5) == pytest.approx(values)
    assert of_groups(lambda rows: 7 if len(rows) == 5 else math.nan, 5).tolist() == [7]


def test_macro_f1_and_bleu_by_example_equal_leaving_each_out(numbers):
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(30, 3)), rng.choice(4, 30, p=[0.6, 0.3, 0.05, 0.05])
    answers = logits.argmax(1)
    expected = of_groups(lambda rows: f1_score(labels[rows], answers[rows], average="macro"), 30)
    assert by_example("macro_f1", logits, answers, labels) == pytest.approx(expected)

    references = np.array([english for english, _ in numbers[:30]], object)
    written = np.array([text.replace("two", "one") for text in references], object)
    expected = of_groups(lambda r: BLEU().corpus_score([*written[r]], [[*references[r]]]).score, 30)
    assert by_sentence([*written], [*references], False, "bleu") == pytest.approx(expected)
