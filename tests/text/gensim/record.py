"""Records gensim's files and answers in this folder, for test_vectors.py.

gensim has no build for Python 3.14, so run this with 3.13. ours.txt and ours.bin are from
`write_vectors`: if that changes, write them anew first, and this checks that gensim reads them.
"""

import json
import os
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

os.chdir(Path(__file__).parent)
WORDS = ["the", "น้ำ", "no\u00a0break", "wide\u3000space", "next\x85line", "1", "Paris", "paris"]
WORDS += [f"w{n}" for n in range(40)]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)

for name in ("ours.txt", "ours.bin"):
    loaded = KeyedVectors.load_word2vec_format(name, binary=name.endswith(".bin"))
    assert loaded.index_to_key == WORDS and (loaded.vectors == MATRIX).all()

theirs = KeyedVectors(5)
theirs.add_vectors(WORDS, MATRIX)
theirs.save_word2vec_format("theirs.txt")
theirs.save_word2vec_format("theirs.bin", binary=True)
theirs.save_word2vec_format("headless.txt", write_header=False)

rng, plain, lines = np.random.default_rng(1), [*WORDS[6:], "PARIS", "missing"], [": section"]
for a, b, c in rng.choice(plain[:-2], (300, 3)):
    near = theirs.most_similar([b, c], [a], topn=2, restrict_vocab=40)[rng.integers(2)][0]
    lines.append(f"{a} {b.upper()} {c} {near if near in plain else 'missing'}")
Path("questions.txt").write_text("\n".join(lines))
pairs = [(a, b) for a, b in rng.choice(plain, (60, 2)) if a.lower() != b.lower()]
rated = [f"{a}\t{b}\t{rng.integers(9)}" for a, b in pairs]
Path("pairs.tsv").write_text("\n".join(["# word\tword\tscore", *rated]))
accuracy, sections = theirs.evaluate_word_analogies("questions.txt", 40)
_, spearman, unknown = theirs.evaluate_word_pairs("pairs.tsv")

answers = {
    "words": WORDS,
    "matrix": MATRIX.tolist(),
    "neighbors w1": theirs.most_similar("w1", topn=2),
    "analogy w1 w2 w3": theirs.most_similar(["w2", "w3"], ["w1"], topn=2),
    "similarity": float(theirs.n_similarity(["w1", "w2"], ["w3"])),
    "scores": {
        "analogies": accuracy,
        "analogies_coverage": len(sections[0]["correct"] + sections[0]["incorrect"]) / 300,
        "word_pairs": spearman.statistic,
        "word_pairs_coverage": 1 - unknown / 100,
    },
}
Path("answers.json").write_text(json.dumps(answers) + "\n")
