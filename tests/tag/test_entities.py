import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from seqeval import metrics

from seqjax.layers.crf import crf_loss, viterbi
from seqjax.tasks.tag import scores
from seqjax.text.entities import TagSet, entities_in, has_entities
from seqjax.text.segmentation import segmented, spans

TAGS = st.sampled_from(["O", *(f"{p}-{kind}" for p in "BIES" for kind in ("PER", "X-Y"))])
SCHEMES = {
    "IOB2": "B-A I-A I-A B-A O B-B B-B I-B",
    "IOB1": "I-A I-A I-A B-A O I-B B-B I-B",
    "BIOES": "B-A I-A E-A S-A O S-B B-B E-B",
    "BILOU": "B-A I-A L-A U-A O U-B B-B L-B",
    "BMES": "B-A M-A E-A S-A O S-B B-B E-B",
    "LST20": "B_A I_A E_A B_A O B_B B_B E_B",
}


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=8), min_size=1, max_size=4))
def test_scores_are_seqevals_even_for_invalid_sequences(sentences):
    found, wanted = ([[pair[side] for pair in s] for s in sentences] for side in (0, 1))
    ours = scores.totals(scores.ratios(found, found, wanted, {}, True))
    for name in ("f1", "precision", "recall", "accuracy"):
        assert ours[name] == pytest.approx(getattr(metrics, f"{name}_score")(wanted, found))


@pytest.mark.parametrize("tags", SCHEMES.values(), ids=SCHEMES)
def test_every_scheme_has_the_same_entities_and_is_written_as_it_was_read(tags):
    tags = tags.split()
    assert entities_in(tags) == [("A", 0, 3), ("A", 3, 4), ("B", 5, 6), ("B", 6, 8)]
    tag_set = TagSet.fit([tags])
    assert tag_set.spelled(tag_set.ids([tags])[0]) == tags


def test_parts_of_speech_are_not_entities():
    assert not has_entities({"NN", "VV", "AD", "M", "I", "E", "PU"})


@pytest.mark.parametrize("tags", [SCHEMES["IOB2"], "B-A I-A"])
def test_decoding_gives_valid_tags_whatever_the_scores(tags):
    tag_set, rng = TagSet.fit([tags.split()]), np.random.default_rng(0)
    logits, lengths = rng.normal(0, 9, (200, 6, len(tag_set.names))), rng.integers(1, 7, 200)
    mask = np.arange(6) < lengths[:, None]
    paths = np.array(jax.jit(viterbi)(logits, np.where(tag_set.allowed(), 0, -np.inf), mask))
    for path, length in zip(paths, lengths, strict=True):
        names = [tag_set.names[id] for id in path[:length]]
        assert names[0][0] in "BSO" and names[-1][0] in "ESO"
        for before, tag in itertools.pairwise(["O", *tag_set.spelled(path[:length])]):
            assert tag[0] != "I" or before[1:] == tag[1:]


def test_the_crf_agrees_with_a_list_of_all_paths():
    rng, lengths = np.random.default_rng(0), np.array([4, 2, 1])
    logits, moves, tags = (
        rng.normal(size=(3, 4, 3)),
        rng.normal(size=(4, 4)),
        rng.integers(3, size=(3, 4)),
    )
    mask = np.arange(4) < lengths[:, None]
    losses, best = (
        jax.jit(crf_loss)(logits, moves, tags, mask),
        jax.jit(viterbi)(logits, moves, mask),
    )
    for row, length in enumerate(lengths):
        every = {
            path: logits[row, range(length), path].sum() + moves[[-1, *path], [*path, -1]].sum()
            for path in itertools.product(range(3), repeat=length)
        }
        expected = special.logsumexp(list(every.values())) - every[tuple(tags[row, :length])]
        assert losses[row] == pytest.approx(expected, abs=1e-4)
        assert tuple(best[row, :length].tolist()) == max(every, key=every.get)


@given(
    st.text("aÉ'’ .\n北京市มากๆ\u200b\u0301😀<&;", max_size=30),
    st.sampled_from(["words", "spaces", "characters"]),
)
def test_tokens_are_found_where_they_stand_in_the_text(text, segmenter):
    tokens = segmented(text, segmenter, {"北京", "市", "'a"})
    assert all(tokens) and [text[start:end] for start, end in spans(text, tokens)] == tokens


def test_raw_text_is_cut_as_the_corpus_cuts_it():
    known = {"do", "n't", "'s", "北京", "大学"}
    assert segmented("Don't see Ann’s 北京大学", "words", known) == [
        "Do",
        "n't",
        "see",
        "Ann",
        "’s",
        "北京",
        "大学",
    ]


@pytest.mark.parametrize(("own", "other"), list(itertools.permutations(SCHEMES.values(), 2)))
def test_tags_of_another_scheme_are_scored_in_the_runs_own(own, other):
    assert TagSet.fit([own.split()]).in_own_scheme(other.split()) == own.split()
