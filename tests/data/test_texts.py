import json
import uuid
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

from seqjax.base.errors import UserError
from seqjax.data import passages, sources
from seqjax.data.splits import text_keys
from seqjax.data.tables.writing import to_csv
from seqjax.data.texts import read_rows, read_texts


def test_an_empty_text_keeps_its_place():
    Path("a.csv").write_text("text\ngood\n\nbad\n")
    forms = ["a.csv", ["good", None, "bad"], {"any": ["good", "", "bad"]}, [["good"], [], ["bad"]]]
    assert [read_texts(form, "utf-8") for form in forms] == [["good", "", "bad"]] * 4
    with pytest.raises(UserError, match="Give texts"):
        read_texts([("good", 1)], "utf-8")
    with pytest.raises(UserError, match="put it in a list"):
        read_texts("ดี" * 99, "utf-8")


def test_long_ids_are_not_the_text():
    frame = pd.DataFrame(
        {"id": [str(uuid.UUID(int=n)) for n in range(2)], "句子": ["很好", "难吃"]}
    )
    assert read_texts(frame, "utf-8") == ["很好", "难吃"]


def test_a_named_column_makes_any_file_a_table():
    Path("export.txt").write_text("who\treview\nAnn\tso good\n")
    assert "".join(passages.pieces("export.txt", "utf-8", ["review"])) == "so good\n"


def test_many_files_between_commas():
    names = [f"chapter_number_{n}.txt" for n in range(20)]
    for name in names:
        Path(name).write_text("a")
    assert len(passages.files_of(sources.absolute(",".join(names)))) == 20


def test_stops_quotes_and_breaks_do_not_make_another_text():
    assert len(set(text_keys(["很好吃", "很好吃。", "“很好吃！”", "很好吃<br />"]))) == 1


def test_a_zip_is_what_its_one_file_is():
    with zipfile.ZipFile("reviews.zip", "w") as archive:
        archive.writestr("all.csv", "text,label\nfine film,1\ndull plot,0\n")
    assert read_texts("reviews.zip", "utf-8") == ["fine film", "dull plot"]


def test_a_translators_input_is_not_guessed_by_its_length():
    table = pd.DataFrame({"zh": ["猫", "狗"], "en": ["a small cat", "a large dog"]})
    assert read_texts(table, "utf-8") == ["a small cat", "a large dog"]
    with pytest.raises(UserError, match="Say which column"):
        read_rows(table, "utf-8", by_size=False)


def test_commas_in_a_lone_column_of_texts_are_text():
    Path("one.csv").write_text("review\n很好吃,下次再来\n难吃\nlate, and wrong\n", encoding="utf-8")
    assert read_texts("one.csv", "utf-8", ["review"]) == [
        "很好吃,下次再来",
        "难吃",
        "late, and wrong",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "id,review\n1,good film\n2,bad\n",
        "good film\t1\nbad\t0\n",
        "__label__a good film\nbad __label__b\n",
    ],
)
def test_a_table_is_one_under_any_name(content):
    Path("a.txt").write_text(content)
    assert read_rows("a.txt", "utf-8", remembered=["review"])[0] == ["good film", "bad"]


def test_lines_with_commas_are_no_table_and_leading_blanks_keep_their_place():
    Path("a.txt").write_text("good, review\tme\nbad, film\n")
    Path("a.csv").write_text("text\n\nbad\n")
    assert len(read_rows("a.txt", "utf-8", remembered=["review"])[0]) == 2
    assert read_texts("a.csv", "utf-8") == ["", "bad"]


@pytest.mark.parametrize("content", [b"a\rb\nc\n", b"a\rb\rc\r", b"a\r\nb\r\n"])
def test_training_and_prediction_end_lines_alike(content):
    Path("a.txt").write_bytes(content)
    assert "".join(passages.pieces("a.txt", "utf-8")).split("\n")[:-1] == read_texts(
        "a.txt", "utf-8"
    )


@pytest.mark.parametrize(
    "content",
    ["so good\nthe plot, review, and end\nbad\n", "so good\tbien\nso bad\tmal\nfine\tbon\n"],
)
def test_no_line_is_lost_as_a_header(content):
    Path("a.txt").write_text(content)
    assert read_rows("a.txt", "utf-8", remembered=["review"])[0] == content.splitlines()


def test_fasttexts_labels_in_a_table_are_cells():
    Path("a.csv").write_text("".join(f"__label__a,{n},a good film\n" for n in range(9)))
    assert read_texts("a.csv", "utf-8") == ["a good film"] * 9


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_long_id_beside_an_empty_one_keeps_its_digits(name):
    rows = [{"id": 2**60 + 1, "text": "a b"}, {"id": None, "text": "c d"}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    assert to_csv(read_rows(name, "utf-8", keep=["id"])[1]).split()[1] == str(2**60 + 1)
