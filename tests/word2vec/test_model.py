import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqjax.data import opening, passages
from seqjax.tasks.word2vec import rounds
from seqjax.tasks.word2vec.corpus import Corpus
from seqjax.tasks.word2vec.model import CENTRES, NOTHING, Objective
from seqjax.text.tokenizer import Tokenizer

WINDOW, NEGATIVES, NOISE = 3, 2, np.array([0, 4, 4])
LINES = [[1, 2, 1, 3, 5, 0, 2], [4], [3, 3], [5, 4, 3, 2, 1, 0, 1, 2, 3, 4, 5, 0]]


def plain_loss(tables, cbow, negatives):
    """Pair by pair. A context word counts by the chance that a random window reaches it."""
    inputs, outputs = tables

    def cross_entropy(hidden, target):
        if not negatives:
            return -jax.nn.log_softmax(outputs @ hidden)[target]
        noise = jax.nn.log_sigmoid(-outputs[NOISE] @ hidden).mean()
        return -jax.nn.log_sigmoid(outputs[target] @ hidden) - negatives * noise

    total = 0
    for line in LINES:
        for i, centre in enumerate(line):
            near = [
                (w, 1 - (abs(i - j) - 1) / WINDOW)
                for j, w in enumerate(line)
                if 0 < abs(i - j) <= WINDOW
            ]
            if cbow and near:
                total += cross_entropy(
                    sum(p * inputs[w] for w, p in near) / sum(p for _, p in near), centre
                )
            elif not cbow:
                total += sum(p * cross_entropy(inputs[centre], word) for word, p in near)
    return total


@pytest.mark.parametrize("negatives", [NEGATIVES, 0])
@pytest.mark.parametrize("cbow", [False, True])
def test_blocks_give_the_loss_and_gradient_of_plain_pairs(cbow, negatives):
    tables = tuple(jnp.array(np.random.default_rng(0).normal(size=(2, 6, 4)), "f"))
    blocks = rounds.as_blocks(
        rounds.marked(np.array([w for line in LINES for w in [*line, -1]])), WINDOW
    )
    objective = jax.jit(jax.vmap(Objective(cbow, WINDOW, negatives), (None, 0, None)))
    (losses, _), changes = objective(tables, blocks, NOISE)
    found = np.zeros((2, 6, 4))
    for index, change in enumerate(changes):
        np.add.at(found[min(index, 1)], np.array(change.rows), np.array(change.gradient))
    loss, gradient = jax.value_and_grad(plain_loss)(tables, cbow, negatives)
    assert len(blocks) == 2 and float(losses.sum()) == pytest.approx(float(loss), rel=1e-5)
    np.testing.assert_allclose(found, gradient, atol=1e-4)


@pytest.mark.parametrize("between", ["\n", " "])
def test_an_epoch_has_every_word_once_as_a_centre(topics, between, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK", 100)
    (tmp_path / "a.txt").write_text(between.join(topics))
    corpus = Corpus(passages.pieces("a.txt", "utf-8"), Tokenizer())
    expected = collections.Counter(" ".join(topics).split())
    assert corpus.counts == expected
    assert corpus.size - expected.total() == (len(topics) if between == "\n" else 1)
    words = sorted(expected)
    dealt = rounds.Rounds.of(corpus, words, np.ones(len(words)), WINDOW, 0)
    each = [dealt.blocks(1, number) for number in range(dealt.per_epoch)]
    centres = np.vstack(each)[:, WINDOW : WINDOW + CENTRES].ravel()
    assert collections.Counter(words[c // 2] for c in centres[centres != NOTHING]) == expected
    assert max(map(len, each)) <= dealt.most_blocks


def test_subsampling_is_word2vecs():
    shares = rounds.kept_shares(np.array([9000, 990, 10]), 1e-2)
    assert shares == pytest.approx([(90**0.5 + 1) / 90, (9.9**0.5 + 1) / 9.9, 1])
