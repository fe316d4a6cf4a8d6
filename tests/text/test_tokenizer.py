import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.base.errors import UserError
from seqjax.text import tokenizer
from seqjax.text.config import TextConfig
from seqjax.text.tokenizer import Tokenizer
from seqjax.text.vocabulary import Vocabulary


def cut(text, **settings):
    return Tokenizer(**settings)([text]).tolist()[0]


def test_the_textbook_example():
    vocabulary = Vocabulary(["the", "movie", "was", "great"])
    tokens = Tokenizer()(["The movie was GREAT!!", "", "the sequel"])
    assert vocabulary.encode(tokens).tolist() == [[2, 3, 4, 5], [], [2, 1]]
    assert vocabulary.tokens[:2] == ["", "[UNK]"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ฉันทำงานที่บ้าน", "ฉัน ทำงาน ที่ บ้าน"),
        ("ฉันท\u0e4d\u0e32งาน\u200bที่บ้าน", "ฉัน ทำงาน ที่ บ้าน"),
        ("我喜欢这部电影。", "我 喜欢 这部 电影"),
        ("私は映画を見た", "私 は 映画 を 見 た"),
        ("ชอบiPhone15มาก很好", "ชอบ iphone15 มาก 很 好"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("ok👨‍👩‍👧👍🏽❤️™", "ok 👨‍👩‍👧 👍🏽 ❤️ ™"),
        (unicodedata.normalize("NFD", "CAFÉ ＡＢＣ\u00a0x"), "café abc x"),
        ("Don’t pay 1,000.50", "don't pay 1,000.50"),
        ("('Tis) -so... 'a-b' &amp;? ...", "tis so a b"),
        ("a<br />b &amp; c <3 d > e", "a b c < 3 d > e"),
    ],
)
def test_words(text, words):
    assert cut(text) == words.split()


def test_what_is_optional_can_be_kept():
    kept = {"lowercase": False, "strip_punctuation": False, "strip_html": False}
    assert cut("Hi, <b>É", **kept) == ["Hi", ",", "<", "b", ">", "É"]
    assert cut("New_York's, x-y", kind="spaces") == ["new_york's,", "x-y"]


def test_characters_keep_marks_and_may_keep_spacing():
    assert cut("น้ำ  A", kind="characters") == ["น", "้", "ำ", " ", "a"]
    assert cut(" a  b", kind="characters", verbatim=True) == list(" a  b")


@given(st.lists(st.text(), max_size=5), st.sampled_from(["words", "spaces", "characters"]))
def test_a_text_is_cut_alike_in_any_company(texts, kind):
    assert Tokenizer(kind)(texts).tolist() == [cut(text, kind=kind) for text in texts]


def test_blocks_change_nothing(reviews, monkeypatch):
    whole = Tokenizer()(list(reviews.review)).tolist()
    monkeypatch.setattr(tokenizer, "_CHARACTERS_A_BLOCK", 100)
    assert (
        Tokenizer()(list(reviews.review)).tolist() == whole == [t.split() for t in reviews.review]
    )


def test_subwords_are_saved_and_join_into_the_text(reviews, tmp_path):
    config = TextConfig(tokenizer="subwords", vocab_size=40, strip_punctuation=False)
    Tokenizer.fit(config, [list(reviews.review)]).save(tmp_path)
    loaded = Tokenizer.load(tmp_path)
    (pieces,) = loaded(["The plotting, ดี"]).tolist()
    assert len(pieces) > 4 and loaded.join(pieces).strip() == "the plotting, ดี"


def test_too_few_subwords_for_the_alphabet_is_explained(reviews):
    with pytest.raises(UserError, match="different characters"):
        Tokenizer.fit(TextConfig(tokenizer="subwords", vocab_size=5), [list(reviews.review)])


def test_a_vocabulary_takes_the_commonest_and_breaks_ties_by_the_alphabet():
    counts = {"b": 2, "z": 9, "a": 2, "rare": 1}
    assert Vocabulary.fit(counts, 4).known == ["z", "a"]
    assert Vocabulary.fit(counts, None, min_count=2).known == ["z", "a", "b"]


@pytest.mark.parametrize("text", ["我喜欢猫，你呢？好！", "I don’t go at 10:30, ever."])
def test_words_are_joined_as_they_were_written(text):
    tokenizer = Tokenizer(lowercase=False, strip_punctuation=False, verbatim=True)
    assert tokenizer.join(tokenizer([text]).tolist()[0]) == text


def test_thai_vowels_typed_with_two_keys():
    assert Tokenizer()(["เเมว", "น\u0e4d\u0e49\u0e32"]).tolist() == [["แมว"], ["น้ำ"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("อร่อยมากกกกก", "อร่อย มาก"),
        ("ชอบบบเลย ระบบบบบ", "ชอบ เลย ระบบ"),
        ("แบบบ้าน", "แบบ บ้าน"),
        ("ok:) no :-( ดี:) ^_^", "ok :) no :-( ดี :) ^_^"),
        ("see: (a) http://b note:done", "see a http b note done"),
        ("奈雪の茶服务很差", "奈雪 の 茶 服务 很差"),
    ],
)
def test_informal_words(text, words):
    assert cut(text) == words.split()


def test_a_tokenizer_stored_without_a_version_cuts_as_it_did(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"kind": "words"}')
    assert Tokenizer.load(tmp_path)(["ok :) มากกกก"]).tolist() == [["ok", "มา", "กก", "กก"]]


def test_a_colon_before_brackets_is_no_emoticon():
    assert Tokenizer()(["评价：(好)", "差 :("]).tolist() == [["评价", "好"], ["差", ":("]]
