import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.base.errors import UserError
from seqjax.data import sources
from seqjax.data.tables.reading import read_table
from seqjax.data.tables.writing import to_csv

CLEAN = "day,sales,shop\n2024-01-01,1234.5,NA\n2024-01-02,,b\n2024-01-03,-7.25,007\n"
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Sales, by day\n\n" + CLEAN,
    "title padded by a spreadsheet": "Sales,,\n,,\n" + CLEAN,
    "a key and a value above": "Store,Bangkok,North\n" + CLEAN,
    "total": CLEAN + "Total,1227.25,\n",
    "units": CLEAN.replace("shop\n", "shop\n(ISO),฿,\n"),
    "groups above the header": "When,Figures,Place\n"
    + CLEAN.title().replace(",Na", ",NA").replace(",B", ",b"),
    "full-width digits": CLEAN.replace("1234.5", "１２３４．５"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "spaces and case": CLEAN.replace("day,sales,shop", " Day , SALES ,Shop").replace(",b", ", b "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "thousands and currency": CLEAN.replace("1234.5", '"฿1,234.50"').replace("-7.25", "(7.25)"),
    "missing marker": CLEAN.replace(",,", ",#N/A,"),
    "header repeated": CLEAN.replace("2024-01-03", "day,sales,shop\n2024-01-03"),
}


def assert_is_the_clean_table(table):
    np.testing.assert_array_equal(
        table.numbers(table.find("sales", "target")), [1234.5, np.nan, -7.25]
    )
    codes, texts = table.labels(table.find("shop", "series"))
    assert (list(texts[codes]), len(table.columns)) == (["NA", "b", "007"], 3)


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8", newline="")
    return read_table(tmp_path / "table.csv", **options)


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_files_as_people_save_them(tmp_path, way):
    assert_is_the_clean_table(read(tmp_path, SAVED_AS[way]))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip", "t.parquet", "t.jsonl", "t.json", "T.XLSX"])
def test_other_formats(tmp_path, name):
    frame = read(tmp_path, CLEAN).frame
    if name == "t.csv.gz":
        (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode()))
    elif name == "t.zip":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("t.csv", CLEAN)
            archive.writestr("__MACOSX/._t.csv", "")
    elif name == "t.parquet":
        frame.reset_index(drop=True).to_parquet(name)
    elif ".json" in name:
        frame.to_json(name, orient="records", lines=name == "t.jsonl")
    else:
        with (tmp_path / name).open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
            pd.DataFrame([["Read me"]]).to_excel(
                book, sheet_name="cover", header=False, index=False
            )
            pd.DataFrame([["Sales"]]).to_excel(book, header=False, index=False)
            frame.to_excel(book, startrow=2, index=False)
    assert_is_the_clean_table(read_table(name))


def test_another_encoding_is_asked_for_by_its_flag(tmp_path):
    (tmp_path / "thai.csv").write_bytes("ยอดขาย\n1\n2\n".encode("cp874"))
    with pytest.raises(UserError, match="--encoding"):
        read_table("thai.csv")
    assert read_table("thai.csv", "cp874").numbers("ยอดขาย").tolist() == [1, 2]


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_could_mean_two_things_is_not_guessed(tmp_path, mark):
    text = f"n;sales\n1;1{mark}234\n2;2{mark}500\n"
    with pytest.raises(UserError, match="row 2, column sales.*--decimal"):
        read(tmp_path, text).numbers("sales")
    found = [read(tmp_path, text, decimal=d).numbers("sales")[0] for d in ("point", "comma")]
    assert found == ([1.234, 1234] if mark == "." else [1234, 1.234])


def test_one_column_of_decimal_commas(tmp_path):
    assert read(tmp_path, "level\n1,5\n2\n3,25\n").numbers("level").tolist() == [1.5, 2, 3.25]


def test_a_file_without_a_header_loses_no_row(tmp_path):
    assert read(tmp_path, "1,5.5\n2,6.5\n3,7\n").numbers("column_2").tolist() == [5.5, 6.5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,a\n1,2\n", "two columns named a"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n1,2\n", "line 4"),
        ("t,a\n\n" + "1,2\n" * 9 + "3,4o\n", "row 12, column a: '4o' is not a number"),
    ],
)
def test_a_broken_file_is_told_where(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        table = read(tmp_path, text)
        table.numbers(table.find("a", "target"))


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=9),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_numbers_survive_any_locale(cents, marks):
    texts = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert read_table(pd.DataFrame({"x": texts})).numbers("x").tolist() == [c / 100 for c in cents]


def test_formulas_are_written_as_text():
    frame = pd.DataFrame({"=A1": ["@SUM(1)", "-1", "+cmd"], "y": [-1.5, 0, 2]})
    assert to_csv(frame) == "'=A1,y\n'@SUM(1),-1.5\n-1,0\n'+cmd,2\n"


def test_a_named_set_downloads_once_and_is_checked(tmp_path, monkeypatch):
    (tmp_path / "served.csv").write_text(CLEAN)
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, checksum = (
        f"http://127.0.0.1:{server.server_port}/served.csv",
        hashlib.sha256(CLEAN.encode()).hexdigest(),
    )
    monkeypatch.setenv("SEQJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, sha256 in {"good": checksum, "bad": "0" * 64, "late": checksum}.items():
        monkeypatch.setitem(sources.NAMED, name, sources.Named(f"{name}.csv", "sales", url, sha256))
    try:
        assert_is_the_clean_table(read_table("good"))
        with pytest.raises(UserError, match="wrong checksum"):
            read_table("bad")
    finally:
        server.shutdown()
        server.server_close()
    assert_is_the_clean_table(read_table("good"))
    with pytest.raises(UserError, match="save it as .*cache/data/late.csv"):
        read_table("late")


def test_a_comma_in_another_column_does_not_change_a_number(tmp_path):
    table = read(tmp_path, 'a,b,sizes\n"2,100",2.100,"38,40"\n"2,200",2.200,x\n')
    assert (table.numbers("a")[0], table.numbers("b")[0]) == (2100, 2.1)


def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    assert list(read(tmp_path, "id,y\n1.1,5\n1.10,6\n").labels("id")[1]) == ["1.1", "1.10"]


def test_a_nested_column_is_text():
    assert len(read_table(pd.DataFrame({"tags": [["a"], ["b"], ["a"]]})).labels("tags")[1]) == 2


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("Price,Close,High\nTicker,X,X\nDate,,", ["Date", "Close", "High"]),
        ("Price,Low,Low,Top\nTicker,X,Y,X\nDate,,,", ["Date", "Low X", "Low Y", "Top X"]),
        (
            "day,North,,South,\n,sales,cost,sales,cost",
            ["day", "North sales", "North cost", "South sales", "South cost"],
        ),
        ("day,note,note", ["day", "note (1)", "note (2)"]),
        ("a,b", ["column_1", "a", "b"]),
    ],
)
def test_headers(tmp_path, head, names):
    rows = "".join(f"\n2024-01-{day}" + ",1" * (len(names) - 1) for day in range(10, 20))
    table = read(tmp_path, head + rows)
    assert (table.columns, len(table.frame)) == (names, 10)


def test_pandas_index_leaves_the_header_of_texts_in_place(tmp_path):
    table = read(tmp_path, pd.DataFrame({"b": ["x y"] * 3, "a": "z"}).to_csv(), prose=True)
    assert (table.columns[1:], len(table.frame)) == (["b", "a"], 3)


def test_a_name_with_commas_is_found_among_others():
    table = read_table(pd.DataFrame({"kites, (TX, US)": [1], "kites": 2, "y": 3}))
    assert table.find_all(["y", "kites", "(TX", "US)"], "target") == ("y", "kites, (TX, US)")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_a_file_that_unpacks_to_a_huge_one_is_refused(name):
    content = b"a,b\n" + b"1,2\n" * 6_000_000
    with (
        zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        gzip.open("a.csv.gz", "w") as file,
    ):
        archive.writestr("a.csv", content)
        file.write(content)
    with pytest.raises(UserError, match="over 100 times its size"):
        read_table(name)
