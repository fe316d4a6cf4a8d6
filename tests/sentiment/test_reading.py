import functools
import hashlib
import http.server
import itertools
import os
import shutil
import struct
import threading
from pathlib import Path

import pandas as pd
import pytest
from array_record.python.array_record_module import ArrayRecordReader

from seqjax.base.errors import UserError
from seqjax.data import sources
from seqjax.runs import start
from seqjax.tasks.sentiment import data
from seqjax.tasks.sentiment.config import SentimentConfig
from seqjax.tasks.sentiment.reading import read_parts
from seqjax.tasks.table import TASKS


def prepared(given=(), **settings):
    config = SentimentConfig(model="majority", **settings, **start.names_of(dict(given)))
    return data.prepare(config, start.read(TASKS["sentiment"], config, dict(given)))


def pairs(source, **settings):
    found = read_parts(source, SentimentConfig(**settings))["train"]
    return list(zip(found.texts, found.labels, strict=True))


def write_folders(frame, folder):
    for row, (text, label) in enumerate(frame.to_numpy()):
        Path(folder, label).mkdir(parents=True, exist_ok=True)
        Path(folder, label, f"{row}.txt").write_text(text + "\n")


def test_every_form_of_the_same_texts_is_the_same_data(reviews):
    reviews.to_csv("a.csv", index=False)
    reviews[::-1].to_json("b.jsonl.gz", orient="records", lines=True)
    reviews[["stars", "review"]].to_csv("c.tsv", sep="\t", header=False, index=False)
    reviews.assign(id=range(240)).to_excel("d.xlsx", startrow=2, index=False)
    write_folders(reviews, "e")
    Path("e/good/.DS_Store").write_bytes(b"\0")
    forms = ["a.csv", "b.jsonl.gz", "c.tsv", "d.xlsx", "e", reviews, reviews.to_numpy().tolist()]
    assert len({prepared({"data": form}).hashes["data"] for form in forms}) == 1


def test_quotes_between_tabs_are_text_unless_they_are_csvs():
    rows = [('"open', "0"), ("plain", "1"), ('shut"', "0"), ("Total", "1")]
    Path("raw.tsv").write_text("text\tlabel\n" + "".join(f"{t}\t{n}\n" for t, n in rows))
    assert pairs("raw.tsv") == rows
    rows.append(("two\nlines", "1"))
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("quoted.tsv", sep="\t", index=False)
    assert pairs("quoted.tsv") == rows


def test_an_unclosed_quote_does_not_swallow_rows():
    Path("a.csv").write_text('label,text\n0,fine\n1,"open\n0,a "b" c\n1,d\n')
    with pytest.raises(UserError, match="line 3: a quote"):
        pairs("a.csv")


def test_rows_without_text_or_label_are_left_out_and_counted():
    Path("a.csv").write_text("text,label\nNA,1\n,0\nb,\nc,NA\nnull,0\n")
    assert pairs("a.csv") == [("NA", "1"), ("null", "0")]
    notes = read_parts("a.csv", SentimentConfig())["train"].notes
    assert notes == (
        "a.csv: left out 2 rows without a label",
        "a.csv: left out 1 row without a text",
    )
    assert pairs([("a", "EU"), ("b", "NA")]) == [("a", "EU"), ("b", "NA")]


def test_columns_that_are_not_plain_must_be_named(reviews):
    with pytest.raises(UserError, match="--label"):
        pairs(reviews.assign(other=["x", "y"] * 120))
    both = reviews.rename(columns={"review": "a"}).assign(b=reviews.review)
    with pytest.raises(UserError, match="--text"):
        pairs(both)
    assert pairs(both, text="A,b")[0] == (f"{both.a[0]} {both.b[0]}", "bad")


def test_labels_that_cannot_be_classes_are_refused(reviews):
    with pytest.raises(UserError, match="all have the label bad"):
        prepared({"data": reviews[:100]})
    with pytest.raises(UserError, match="240 different labels"):
        prepared({"data": reviews.assign(stars=range(240))})
    with pytest.raises(UserError, match="Use the same labels"):
        prepared({"data": reviews[::2], "test_data": reviews[1::2].assign(stars=[0, 1] * 60)})


def test_spellings_of_a_label_are_one_class(reviews):
    sloppy = reviews.copy()
    sloppy.loc[::9, "stars"] = sloppy.stars[::9].str.upper() + " "
    assert prepared({"data": sloppy}).corpus.names == ["bad", "good"]


def test_a_named_archive_of_folders(reviews, tmp_path, monkeypatch):
    write_folders(reviews[::2], "site/set/train")
    write_folders(reviews[1::2], "site/set/test")
    write_folders(reviews[:9].assign(stars="unsup"), "site/set/train")
    Path("site/set/train/urls_bad.txt").write_text("not a review")
    archive = Path(shutil.make_archive("site/set", "gztar", "site", "set"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/set.tar.gz"
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        named = sources.Named("set.tar.gz", url=url, sha256=sha256, folder="set")
        monkeypatch.setitem(sources.NAMED, "imdb", named)
        monkeypatch.setenv("SEQJAX_CACHE", str(tmp_path / "cache"))
        corpus = prepared(data="imdb").corpus
        server.shutdown()
    assert corpus.names == ["bad", "good"]
    assert [len(rows) for rows in corpus.split.values()] == [96, 24, 120]


def test_a_folder_of_split_files(reviews):
    Path("set").mkdir()
    for first, name in enumerate(["train.csv", "dev.csv", "my_test.csv"]):
        reviews[first::3].to_csv(f"set/{name}", index=False)
    assert set(prepared(data="set").corpus.texts_of("valid")) == set(reviews.review[1::3])


@pytest.fixture(scope="module")
def builder(reviews):
    import tensorflow_datasets as tfds

    class LocalReviews(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label = tfds.features.ClassLabel(names=["bad", "good"])
            features = tfds.features.FeaturesDict({"text": tfds.features.Text(), "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            parts = {"train": reviews[::2], "test": reviews[1::2]}
            parts["unsupervised"] = parts["validation"] = reviews[:5].assign(stars=-1)
            return {name: self._generate_examples(frame) for name, frame in parts.items()}

        def _generate_examples(self, frame):
            for row, text, label in frame.itertuples():
                yield row, {"text": text, "label": label}

    return LocalReviews


@pytest.mark.parametrize("form", ["array_record", "tfrecord"])
def test_a_set_of_tensorflow_datasets(builder, form, reviews):
    shutil.rmtree(os.environ["TFDS_DATA_DIR"], ignore_errors=True)
    if form == "tfrecord":  # Writing that takes TensorFlow, so the records are framed here.
        made = builder(file_format="array_record")
        made.download_and_prepare()
        for file in Path(made.data_dir).glob("*.array_record*"):
            records = ArrayRecordReader(str(file)).read_all()
            framed = (struct.pack("<QI", len(r), 0) + r + bytes(4) for r in records)
            file.with_name(file.name.replace("array_record", form)).write_bytes(b"".join(framed))
            file.unlink()
        about = Path(made.data_dir, "dataset_info.json")
        about.write_text(about.read_text().replace("array_record", form))
    expected = prepared({"data": reviews[::2], "test_data": reviews[1::2]})
    assert prepared(data="tfds:local_reviews").hashes == expected.hashes


def test_json_lines_may_mix_types_and_a_bad_one_is_named():
    Path("a.jsonl").write_text('{"text": "a", "label": 1}\n\n{"text": "b", "label": "x"}\n')
    assert pairs("a.jsonl") == [("a", "1"), ("b", "x")]
    Path("a.jsonl").write_text(r'{"text": "\ud83d\ude00 \\ud83d \ud83d", "label": "x"}')
    assert pairs("a.jsonl") == [("😀 \\ud83d \ufffd", "x")]
    Path("a.jsonl").write_text('{"text": "a", "label": 1}\n# note\n')
    with pytest.raises(UserError, match="line 2, is not JSON"):
        pairs("a.jsonl")


def test_splits_are_known_by_their_usual_names_and_never_become_classes():
    for part, label in itertools.product(("Training", "testing"), ("pos", "neg")):
        Path("set", part, label).mkdir(parents=True)
        Path("set", part, label, "1.txt").write_text("fine")
    Path("set/dev_2.csv").write_text("text,label\nfine film,pos\n")
    parts = read_parts("set", SentimentConfig())
    assert set(parts) == {"train", "valid", "test"} and set(parts["test"].labels) == {"pos", "neg"}
    shutil.rmtree("set/Training")
    with pytest.raises(UserError, match="no split named train"):
        read_parts("set", SentimentConfig())


@pytest.mark.parametrize(
    "data",
    [
        [("a film", "x")],
        [{"text": ["a", "film"], "y": "x"}],
        {"review": ["a film"], "class": ["x"]},
    ],
)
def test_rows_and_columns_in_memory(data):
    found = read_parts(data, SentimentConfig())["train"]
    assert (found.texts, found.labels) == (["a film"], ["x"])


def test_fasttexts_lines():
    Path("a.txt").write_text("__label__pos a film, so good\n__label__neg , dull\n")
    assert pairs("a.txt") == [("a film, so good", "pos"), ("dull", "neg")]
