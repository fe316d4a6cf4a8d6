from pathlib import Path

import pandas as pd
import pytest

from seqjax.base.errors import UserError
from seqjax.tasks.translate import data, scores
from seqjax.tasks.translate.config import TranslateConfig
from seqjax.tasks.translate.reading import read_held_out, read_parts

PAIRS = [("good morning", "สวัสดี"), ('"Go," he said', "ไป"), ("thank you", "ขอบคุณ")]


def pairs(given, **settings):
    found = read_parts(given, TranslateConfig(**settings))["train"]
    return list(zip(found.sources, found.targets, strict=True))


@pytest.mark.parametrize(
    "header", ["", "en\tth\n", "English\tThai\n", "My phrases\n\nsource\ttarget\n"]
)
def test_a_table_with_or_without_a_header_in_either_direction(header):
    Path("a.txt").write_text(header + "".join(f"{a}\t{b}\n" for a, b in PAIRS))
    assert pairs("a.txt") == PAIRS
    assert pairs("a.txt", source="2") == [pair[::-1] for pair in PAIRS]


def test_aligned_files_and_a_folder_of_them():
    Path("set").mkdir()
    for name in ("train", "val", "test_2016"):
        for suffix, lines in zip(("en", "th"), zip(*PAIRS, strict=True), strict=True):
            Path(f"set/{name}.{suffix}").write_text("\r\n".join(lines) + "\r\n")
    assert pairs("set/train.en,set/train.th") == pairs("set", target="th") == PAIRS
    assert pairs("set/train.en,set/train.th", source="th")[0] == PAIRS[0][::-1]
    assert set(read_parts("set", TranslateConfig())) == {"train", "valid", "test"}
    Path("short.th").write_text("one line")
    with pytest.raises(UserError, match="train.en has 3 lines and short.th has 1"):
        pairs("set/train.en,short.th")


def test_a_source_with_several_translations_stays_on_one_side():
    rows = [(f"source {n}", f"target {n} {k}") for n in range(40) for k in range(3)]
    config = TranslateConfig(tokenizer="words")
    parts = data.prepare(config, read_parts(rows, config)).parts
    assert sum(len(set(part.sources)) for part in parts.values()) == 40


@pytest.mark.parametrize(
    ("reference", "tokens"),
    [("the cat sat on the mat", "13a"), ("我很喜欢这部电影", "zh"), ("ฉันชอบหนังเรื่องนี้", "char")],
)
def test_bleu_suits_the_targets_script(reference, tokens):
    found = scores.score([reference[:-1]], [reference], False)
    assert f"tok:{tokens}|" in found["bleu_signature"] and 50 < found["bleu"] < 100


def test_held_out_pairs_follow_the_training_sides_and_ids_are_no_language():
    Path("a.csv").write_text("id,th,en\ns1,ไป,go\ns2,มา,come\n")
    found = read_held_out("a.csv", "test", TranslateConfig(), ("EN", "th"))
    assert (found.sources, found.targets) == (["go", "come"], ["ไป", "มา"])


def test_a_stray_carriage_return_does_not_shift_the_lines():
    Path("a.en").write_bytes(b"one\rmore\ntwo\n")
    Path("a.fr").write_bytes(b"un\ndeux\rencore\n")
    assert pairs("a.en,a.fr") == [("one more", "un"), ("two", "deux encore")]


def test_held_out_data_is_read_by_the_names_of_the_training_sides():
    table = pd.DataFrame({"de": ["eins"], "fr": ["un"], "en": ["one"]})
    Path("set").mkdir()
    for language, (word,) in table.items():
        Path(f"set/test.{language}.txt").write_text(word)
    for given in (table, "set", "set/test.fr.txt,set/test.en.txt"):
        found = read_held_out(given, "test", TranslateConfig(), ("en", "fr"))
        assert (found.sources, found.targets) == (["one"], ["un"])


def test_sides_go_by_their_headings_and_a_topic_is_none(numbers):
    english, french = map(list, zip(*numbers, strict=True))
    for columns in (
        {"target": french, "source": english},
        {"topic": "news", "en": english, "fr": french},
    ):
        assert read_parts(pd.DataFrame(columns), TranslateConfig())["train"].sources == english


def test_a_split_without_one_of_the_languages_is_named(capsys):
    for name in ("train.en", "train.fr", "test.en", "test.de"):
        Path(name).write_text("word")
    assert list(read_parts(".", TranslateConfig())) == ["train"]
    assert "test files of . are not used" in capsys.readouterr().err


def test_a_header_is_no_pair_and_a_key_is_no_side(numbers):
    rows = numbers[:50]
    for names in (["Question", "Answer"], ["Ask", "Reply"]):
        pd.DataFrame(rows, columns=names).to_csv("a.csv", index=False)
        assert pairs("a.csv") == rows
    table = pd.DataFrame(rows, columns=["en", "fr"])
    table.insert(0, "key", [text.replace(" ", "-") for text in table.en])
    assert pairs(table) == rows
    with pytest.raises(UserError, match="--source and --target"):
        pairs(table.set_axis(["context", "question", "answer"], axis=1))


def test_phrases_too_short_for_bleu_go_by_chrf():
    assert scores.deciding(["two red cats"] * 9 + ["a b c d"])[0] == "chrf"
    assert scores.deciding(["two red cats sat"])[0] == scores.deciding(["我很喜欢"])[0] == "bleu"


@pytest.mark.parametrize(
    "header", ["target_text\tsource_text", "Answer\tQuestion", "msgstr\tmsgid"]
)
def test_sides_go_by_their_names_in_any_order(header):
    Path("a.tsv").write_text(header + "".join(f"\n{b}\t{a}" for a, b in PAIRS))
    assert pairs("a.tsv") == PAIRS
