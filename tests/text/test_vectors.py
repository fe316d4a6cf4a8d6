import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from seqjax.base.errors import UserError
from seqjax.text.benchmarks import Benchmarks
from seqjax.text.config import BenchmarksConfig
from seqjax.text.vector_files import Vectors, read_vectors, write_vectors

GENSIM = Path(__file__).parent / "gensim"
ANSWERS = json.loads((GENSIM / "answers.json").read_text())
WORDS, MATRIX = ANSWERS["words"], np.array(ANSWERS["matrix"], np.float32)


@pytest.fixture
def theirs():
    shutil.copy(GENSIM / "theirs.txt", "v.txt")


@pytest.mark.parametrize("name", ["ours.txt", "ours.bin"])
def test_we_write_the_files_that_gensim_has_read(name):
    write_vectors(Path(name), Vectors(WORDS, MATRIX))
    assert Path(name).read_bytes() == (GENSIM / name).read_bytes()


@pytest.mark.parametrize("form", ["theirs.txt", "theirs.bin", "headless.txt"])
@pytest.mark.parametrize(("name", "pack"), [("any", bytes), ("any.gz", gzip.compress)])
def test_we_read_gensims(form, name, pack):
    Path(name).write_bytes(pack((GENSIM / form).read_bytes()))
    found = read_vectors(name)
    assert found.words == WORDS and (found.matrix == MATRIX).all()


def test_a_word_may_hold_plain_spaces_and_lines_may_end_anyhow():
    Path("glove.txt").write_bytes(b"\xef\xbb\xbfa 1 2 \r\n\r\n. . . 3 4e0\r\n")
    found = read_vectors("glove.txt")
    assert found.words == ["a", ". . ."] and found.matrix.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "first line"),
        (b"just words\n", "first line"),
        (b"a 1 2\nb 3\n", "does not have 2 numbers"),
        (b"3 2\na 1 2\n", "cut short by 2"),
        (b"a 1 2\nb nan 1\n", "NaN"),
    ],
)
def test_a_bad_file_is_explained(content, message):
    Path("bad.gz").write_bytes(gzip.compress(content))
    with pytest.raises(UserError, match=message):
        read_vectors("bad.gz")


def listed(output):
    return [(line.split("\t")[0], float(line.split("\t")[1])) for line in output.split("\n")[:-1]]


def test_queries_match_gensim(cli, theirs):
    for asked in ("neighbors w1", "analogy w1 w2 w3"):
        (question, *words), expected = asked.split(), ANSWERS[asked]
        found = listed(cli("vectors", question, "v.txt", *words, count=2)[1])
        assert found == [(word, pytest.approx(cosine, abs=1e-4)) for word, cosine in expected]
    _, output, notes = cli("vectors", "similarity", "v.txt", "W1, w2 zebra", "w3")
    assert float(output) == pytest.approx(ANSWERS["similarity"], abs=1e-4)
    assert "zebra" in notes


def test_an_unknown_word_gets_a_suggestion(cli, theirs):
    status, _, notes = cli("vectors", "neighbors", "v.txt", "pariss")
    assert status == 2 and "Did you mean paris" in notes


def test_scores_match_gensim(cli, theirs):
    files = {"analogies": GENSIM / "questions.txt", "word_pairs": GENSIM / "pairs.tsv"}
    found = json.loads(cli("vectors", "evaluate", "v.txt", analogy_words=40, **files)[1])
    assert found["analogies"] > 0.2
    assert {name: found[name] for name in ANSWERS["scores"]} == pytest.approx(ANSWERS["scores"])


def test_a_map_keeps_its_labels_as_text(cli):
    write_vectors(Path("v.txt"), Vectors(["<b>$x$", *WORDS[1:]], MATRIX))
    assert cli("vectors", "plot", "v.txt", "<b>$x$", "น้ำ", "w1", out="map.svg")[0] == 0
    assert ">&lt;b&gt;$x$<" in Path("map.svg").read_text() and "น้ำ" in Path("map.svg").read_text()


def test_a_map_keeps_clusters_apart():
    from seqjax.report.word_map import flattened

    cluster = np.arange(60) % 6
    points = flattened(np.eye(8)[cluster] + np.random.default_rng(0).normal(0, 0.1, (60, 8)))
    nearest = np.argsort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1]
    assert (cluster[nearest] == cluster).all()


@pytest.mark.parametrize("form", ["{a},{b},{n}", "{n}\t{a}\t{b}", "7;{a};{b};N;{n:e};0.5"])
def test_word_pairs_in_other_columns_and_a_line_without_a_number(form, capsys):
    lines = [form.format(a="cat", b="dog", n=n) for n in (7.5, 2.0)]
    Path("pairs.txt").write_text("\n".join(["first,second,score", *lines, "sun,moon,n/a"]))
    found = Benchmarks.read(BenchmarksConfig(word_pairs="pairs.txt"))
    assert (found.pairs, found.similarities.tolist()) == ([["CAT", "DOG"]] * 2, [7.5, 2])
    assert "skipped 1 line" in capsys.readouterr().err


def test_vectors_with_old_mac_line_ends_are_not_read_as_one_word():
    Path("v.txt").write_bytes(b"cat 1 2\rdog 3 4\r")
    with pytest.raises(UserError, match="carriage return"):
        read_vectors("v.txt")


def test_vectors_in_another_encoding_are_refused(tmp_path):
    (tmp_path / "v.txt").write_text("the 1 2\n电影 3 4\n好看 5 6\n喜欢 7 8\n", encoding="gb18030")
    with pytest.raises(UserError, match="not UTF-8"):
        read_vectors(tmp_path / "v.txt")
