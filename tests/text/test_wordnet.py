import json
from pathlib import Path

import pytest

# Each sense's words, and the place of its hypernym.
SENSES = [("entity", None), ("animal", 0), ("dog hound", 1), ("cat", 1), ("car", 0), ("puppy", 2)]


@pytest.fixture(autouse=True)
def wordnet(in_scratch_folder):
    """In Princeton's format, where a sense is known by its offset in the file."""
    data, index = "", []
    for place, (words, above) in enumerate(SENSES):
        named = "".join(f"{word} 0 " for word in words.split())
        pointers = "000" if above is None else f"001 @ {100 * above:08d} n 0000"
        data += (
            f"{100 * place:08d} 03 n {len(words.split()):02x} {named}{pointers} | x".ljust(99)
            + "\n"
        )
        index += [f"{word} n 1 0 1 0 {100 * place:08d}\n" for word in words.split()]
    Path("wn").mkdir()
    for kind in ("noun", "verb", "adj", "adv"):
        for name in (f"index.{kind}", f"data.{kind}", f"{kind}.exc"):
            Path("wn", name).touch()
    Path("wn/data.noun").write_text(data)
    Path("wn/index.noun").write_text("".join(sorted(index)))


def test_neighbors_are_synonyms_and_hypernyms(cli):
    assert cli("vectors", "neighbors", "wn", "Dog")[1] == "hound\tsynonym\nanimal\thypernym\n"
    assert "has no 'zebra'" in cli("vectors", "neighbors", "wn", "zebra")[2]
    assert "A WordNet answers" in cli("vectors", "analogy", "wn", "a", "b", "c")[2]


def test_similarity_is_wu_and_palmers(cli):
    assert cli("vectors", "similarity", "wn", "dogs", "cat")[1] == f"{2 * 2 / (3 + 3):.4f}\n"
    pairs = "dog hound", "dog puppy", "dog cat", "puppy cat", "dog car", "puppy car", "dog zebra"
    Path("pairs.txt").write_text("".join(f"{pair} {9 - n}\n" for n, pair in enumerate(pairs)))
    scores = json.loads(cli("vectors", "evaluate", "wn", word_pairs="pairs.txt")[1])
    assert scores["word_pairs"] == pytest.approx(1) and scores["word_pairs_coverage"] == 6 / 7
