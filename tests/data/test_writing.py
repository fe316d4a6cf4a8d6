import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqjax.data.tables import writing
from seqjax.data.tables.writing import to_csv

TEXTS = st.text(st.sampled_from('a,"\n\r =ก{$'), min_size=1)


@given(st.lists(st.tuples(TEXTS, st.floats(allow_nan=False)), min_size=1))
def test_cells_read_back_as_they_were_and_none_is_a_formula(rows):
    written = to_csv(pd.DataFrame(rows, columns=["=name", "a,b"]))
    header, *found = csv.reader(io.StringIO(written, newline=""))
    assert header == ["'=name", "a,b"]
    for (text, number), (cell, spelled) in zip(rows, found, strict=True):
        assert cell.removeprefix("'") == text and not cell.startswith("=a")
        assert float(spelled) == pytest.approx(number, rel=1e-9, abs=1e-290)


def test_gaps_dates_and_no_rows():
    days = pd.to_datetime(["2024-01-31", None])
    frame = pd.DataFrame({"day": days, "n": [1, 2], "x": [0.1 + 0.2, np.nan], "t": [None, "b"]})
    assert to_csv(frame) == "day,n,x,t\n2024-01-31,1,0.3,\n,2,,b\n"
    assert to_csv(frame[:0]) == "day,n,x,t\n"


def test_blocks_of_rows_join_up_and_spell_times_alike(monkeypatch):
    times = pd.to_datetime(["2024-01-01 00:00"] * 4 + ["2024-01-01 06:00"])
    frame = pd.DataFrame({"time": times, "x": [0.5, 1, 2, None, 4]})
    whole = to_csv(frame)
    monkeypatch.setattr(writing, "_CELLS_A_BLOCK", 4)
    writing.write_table(Path("out.csv"), frame)
    assert Path("out.csv").read_text() == whole and whole.count(":00:00") == 5


def test_a_long_id_keeps_its_digits_in_a_workbook():
    writing.write_table(Path("a.xlsx"), pd.DataFrame({"id": [2**60 + 1], "n": [3]}))
    assert pd.read_excel("a.xlsx", dtype=object, engine="calamine").iloc[0].tolist() == [
        str(2**60 + 1),
        3,
    ]
