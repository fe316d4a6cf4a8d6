import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.base.errors import UserError
from seqjax.data import buckets
from seqjax.data.config import SplitConfig
from seqjax.data.ragged import Ragged
from seqjax.data.splits import keys_seen, make_split, save_seen, split_parts, text_keys, unseen
from seqjax.tasks.sentiment.config import SentimentConfig

SHARES = {"valid": 0.1, "test": 0.2}
ROWS = st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=6)


def split_of(texts, labels=None, seed=0):
    split = make_split(text_keys(texts), np.zeros(len(texts), int), SHARES, seed, [], labels)
    return {part: [texts[row] for row in rows] for part, rows in split.items()}


def test_a_split_is_stratified_and_ignores_the_order_of_rows():
    texts, labels = [f"{'ab'[n >= 170]} {n}" for n in range(200)], (np.arange(200) >= 170) * 1
    split = split_of(texts, labels)
    assert [sum(t[0] == "b" for t in part) for part in split.values()] == [21, 3, 6]
    assert [len(part) for part in split.values()] == [140, 20, 40]
    assert split_of(texts[::-1], labels[::-1]) == split != split_of(texts, labels, seed=1)


def test_no_text_is_on_two_sides_however_it_is_typed():
    texts = [form.format(n) for n in range(50) for form in ("Text {}", "text  {}!", "ＴＥＸＴ {}.")]
    sides = [{t.strip("!.").split()[-1] for t in part} for part in split_of(texts).values()]
    assert sum(map(len, sides)) == 50


def test_given_splits_lose_their_leaks_on_the_training_side():
    notes = []
    split = make_split(text_keys(list("abcbdad")), np.array([0, 0, 0, 1, 1, 2, 2]), {}, 0, notes)
    assert [sorted(rows) for rows in split.values()] == [[2], [3], [5, 6]] and len(notes) == 2
    with pytest.raises(UserError, match="also held out"):
        make_split(text_keys(list("abab")), np.array([0, 0, 1, 2]), {}, 0, [])


def test_shares_are_those_of_the_missing_parts():
    assert SplitConfig(split="0.8,0.2").shares(["valid"], 0) == {"valid": 0.2}
    assert SplitConfig(split="0.6,0.2,0.2").shares(["valid"], 0) == {"valid": 0.25}
    with pytest.raises(UserError, match="nothing to test on"):
        SplitConfig(split="0.8,0.2").shares(["valid", "test"], 0)


@given(ROWS)
def test_ragged_rows_behave_as_lists(rows):
    ragged, table = Ragged.of(rows), [[], [7], [8, 9], [7, 7]]
    assert ragged.tolist() == rows and ragged[::-1].tolist() == rows[::-1]
    assert ragged.reversed().tolist() == [row[::-1] for row in rows]
    pieces, counts = ragged.cut(3)
    assert (
        list(counts) == [-(-len(row) // 3) for row in rows] and pieces.lengths.max(initial=0) <= 3
    )
    assert set(ragged.offsets) <= set(pieces.offsets)
    assert ragged.truncated(2).tolist() == [row[:2] for row in rows]
    assert ragged.where(ragged.values > 1).tolist() == [[v for v in r if v > 1] for r in rows]
    assert ragged.expanded(Ragged.of(table)).tolist() == [
        sum((table[v] for v in r), []) for r in rows
    ]
    assert ragged.padded(4).tolist() == [row + [0] * (4 - len(row)) for row in rows]


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=300), st.integers(1, 9))
def test_buckets_hold_every_example_once_in_few_shapes(lengths, batch_size):
    lengths = np.array(lengths)
    groups = buckets.training_groups(lengths, batch_size, 0)
    members = [group[group >= 0] for group in groups]
    assert sorted(np.concatenate(members)) == list(range(len(lengths)))
    assert all(lengths[a].max() <= lengths[b].min() for a, b in itertools.pairwise(members))
    assert sum(len(group) for group in groups) == -(-len(lengths) // batch_size)
    assert len(groups) <= buckets.MOST_SHAPES and all((g[:, 0] >= 0).all() for g in groups)


@given(st.lists(st.integers(0, 700), max_size=60), st.sampled_from([0, 500, np.inf]))
def test_prediction_widths_hold_their_examples_and_pad_less_when_that_pays(lengths, worth):
    lengths = np.array(lengths, int)
    groups = list(buckets.prediction_groups(lengths, worth))
    assert sorted(row for _, rows in groups for row in rows) == list(range(len(lengths)))
    assert all(lengths[rows].max() <= width for width, rows in groups)
    assert worth < np.inf or {width for width, _ in groups} <= {32, 64, 128, 256, 512, 1024}
    assert [width for width, _ in buckets.prediction_groups(np.full(100, 600), 500)] == [640]


def test_one_share_is_no_split():
    with pytest.raises(UserError, match="give fractions that sum to 1"):
        SplitConfig(split="0.99")


def test_what_an_earlier_run_has_learned_is_never_held_out():
    def dealt(texts, out, init_from=""):
        config = SentimentConfig(init_from=init_from)
        keys, split = split_parts(texts, config, 0.2, [])
        Path(out).mkdir()
        save_seen(Path(out), keys_seen(keys, split), config)
        every = list(itertools.chain(*texts.values()))
        return {part: {every[row] for row in rows} for part, rows in split.items()}

    old, new = [f"old {n}" for n in range(100)], [f"new {n}" for n in range(100)]
    first = dealt({"train": old}, "first")
    assert dealt({"train": old}, "same", "first") == first
    more = dealt({"train": old + new}, "more", "first")
    assert more["train"] >= first["train"] | first["valid"] and len(more["test"]) == 20
    assert dealt({"train": new, "test": old}, "given", "first")["test"] == first["test"]
    assert {old[row] for row in unseen(old, Path("given"), False, [])} == first["test"]
    with pytest.raises(UserError, match="has learned these texts"):
        dealt({"train": sorted(first["train"])}, "fewer", "first")
