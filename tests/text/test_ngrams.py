import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from seqjax.data.ragged import Ragged
from seqjax.text.ngrams import Ngrams, one_hot
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import Vocabulary
from seqjax.text.weighting import fit_weights, weighted


@pytest.mark.parametrize("kind", ["words", "characters"])
@pytest.mark.parametrize(
    ("weighting", "reference", "settings"),
    [
        ("counts", CountVectorizer, {}),
        ("multi_hot", CountVectorizer, {"binary": True}),
        ("tfidf", TfidfVectorizer, {}),
        ("log_tfidf", TfidfVectorizer, {"sublinear_tf": True}),
    ],
)
def test_features_match_scikit_learn(reviews, kind, weighting, reference, settings):
    texts, train = [*reviews.review, "", "zebra the the the"], np.arange(100)
    tokens = Tokenizer(kind)(texts)
    vocabulary = Vocabulary.fit(tokens.rows(train).counts(), None)
    ids = vocabulary.encode(tokens)
    ngrams = Ngrams.fit(ids[train], 3, 10**6, 1)
    counts = ngrams.count(ids)
    found = weighted(
        weighting, counts.matrix(slice(None)), fit_weights(weighting, counts, train, None)
    )

    unit = {"token_pattern": r"\w+"} if kind == "words" else {"analyzer": "char"}
    theirs = reference(ngram_range=(1, 3), **unit, **settings).fit(texts[:100])
    between = " " * (kind == "words")
    names = [
        between.join(vocabulary.tokens[i] for i in ngrams.ids_of(c)) for c in range(len(ngrams))
    ]
    assert sorted(names) == sorted(theirs.vocabulary_)
    expected = theirs.transform(texts)[:, [theirs.vocabulary_[name] for name in names]]
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-6)


@given(st.lists(st.lists(st.integers(1, 5), max_size=9), min_size=1), st.integers(1, 30))
def test_a_limit_keeps_the_commonest(rows, most):
    every = collections.Counter(
        tuple(row[i : i + n]) for row in rows for n in (1, 2, 3) for i in range(len(row) - n + 1)
    )
    expected = sorted((n for gram, n in every.items() if 1 not in gram), reverse=True)[:most]
    ngrams = Ngrams.fit(Ragged.of(rows), 3, most, 1)
    totals = ngrams.count(Ragged.of(rows)).matrix(slice(None)).sum(0)
    assert sorted(totals, reverse=True) == expected
    for column, total in enumerate(totals):
        assert every[tuple(ngrams.ids_of(column))] == total


def test_naive_bayes_weights_are_log_count_ratios():
    ids = Ragged.of([[2, 3], [2, 2], [3, 4]])
    counts = Ngrams.fit(ids, 1, 9, 1).count(ids)
    p, q = np.array([3, 2, 1]) / 6, np.array([1, 2, 2]) / 5
    found = fit_weights("naive_bayes", counts, np.arange(3), np.array([0, 0, 1]))
    np.testing.assert_allclose(found, abs(np.log(p / q)), rtol=1e-6)


def test_one_hot():
    assert one_hot(np.array([2, 0]), 3).toarray().tolist() == [[0, 0, 1], [1, 0, 0]]
