import json
import re
from pathlib import Path

import pandas as pd
import pytest

from seqjax import UserError
from seqjax.data.tagged.reading import files_by_part, read_tagged
from seqjax.text.entities import has_entities

TOKENS = [["Ann", "Lee", "said", '"', "NA"], ["#", "1", "กรุงเทพ", "[x]"]]
TAGS = [["B-PER", "I-PER", "O", "O", "O"], ["O", "O", "B-LOC", "O"]]
FRAME = pd.DataFrame({"id": [7, 8], "tokens": TOKENS, "ner_tags": TAGS})


def lines(form, head=""):
    rows = [enumerate(zip(*s, strict=True), 1) for s in zip(TOKENS, TAGS, strict=True)]
    return "\n".join(head + "".join(form.format(n, *pair) + "\n" for n, pair in s) for s in rows)


def read(data, label=""):
    return read_tagged(data, "utf-8", "", label, has_entities)


FILES = {
    "two.txt": lines("{1} {2}"),
    "header.tsv": "Word\tTag\n" + lines("{1}\t{2}").replace("\n\n", "\n\t\n\n"),
    "conll2003.txt": "-DOCSTART- -X- -X- O\n\n" + lines("{1} NN B-NP {2}"),
    "universal.iob2": lines("{0}\t{1}\t{2}\t-\t-", "# text = a b\n").replace("\n", "\r\n"),
    "clauses.txt": lines("{1}\tNN\t{2}\tI_CLS"),
    "excel.txt": lines("{1}\t{2}").replace('"', '"' * 4),
    "r.txt": re.sub(r"\S+", lambda m: '"' + m[0].replace('"', '""') + '"', lines("{1} {2}")),
    "commas.txt": "word,tag\n" + lines("{1},{2}").replace('"', '"' * 4),
    "tag first.txt": lines("{2}\t{1}"),
    "comments.conll": lines("{1} _ _ {2}", "# id a domain=train\n"),
    "kaggle.csv": "Sentence #,Word,POS,Tag\n"
    + FRAME.assign(POS="POS")
    .explode(["tokens", "ner_tags"])
    .iloc[:, [0, 1, 3, 2]]
    .to_csv(index=False, header=False),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "pandas.csv": FRAME.to_csv(index=False),
    "json.tsv": FRAME.map(json.dumps).to_csv(index=False, sep="\t"),
    "spaces.csv": FRAME[["tokens", "ner_tags"]].map(" ".join).to_csv(index=False),
    "long.csv": FRAME.explode(["tokens", "ner_tags"])
    .rename(columns={"id": "Sentence #"})
    .to_csv(index=False),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_sentences(name):
    Path(name).write_bytes(FILES[name].encode())
    assert read(name)[:2] == (TOKENS, TAGS)


def test_a_token_in_a_list_may_have_spaces():
    pairs = [(["New York", " ", "x"], ["B-LOC", "O", "O"])]
    assert read(pairs)[:2] == ([pairs[0][0]], [pairs[0][1]])


def test_conllu_gives_its_words_and_not_its_contractions():
    rest = "\t_" * 5
    rows = "1-2\tdu\t_\t_\t_", "1\tde\tde\tADP\tP", "2\tle\tle\tDET\tD", "2.1\tx\t_\tX\tX"
    Path("a.conllu").write_text("# text = du\n" + "".join(f"{row}{rest}\n" for row in rows))
    assert read("a.conllu") == ([["de", "le"]], [["ADP", "DET"]], "upos")
    assert read("a.conllu", "XPOS").tags == read("a.conllu", "5").tags == [["P", "D"]]


def test_a_treebanks_folder_gives_its_splits():
    for name in ("x-train.conllu", "x-train.txt", "x-dev.conllu", "README.md"):
        Path(name).touch()
    assert {p: f.name for p, f in files_by_part(".").items()} == {
        "train": "x-train.conllu",
        "valid": "x-dev.conllu",
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "a O\nb O\nc\n", "line 3, has 1 columns"),
        ("a.csv", "Ann,B-PER\nsaid,O\n,\nhi,O\n", "needs a header"),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["O", null]}', "and 1 tags"),
        ("a.csv", "label,review\n1,好吃\n0,太慢\n", "use sentiment"),
        ("a.txt", "N a\nN b\nN c\nN d\n", "varies more than tags do"),
        ("a.txt", "a\nb\n", "has one column"),
        ("a.csv", "tokens,tags\na b,O O\nc d e,O O\n", "row 3: the sentence has 3 tokens"),
        ("a.csv", "tokens,pos,tags\na b,N V,X Y\n", "with --label: pos, tags"),
    ],
)
def test_a_mistake_is_named(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(UserError, match=message):
        read(name)
