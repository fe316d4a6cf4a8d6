"""gensim, through its fastest reader."""

from pathlib import Path

import joblib
import numpy as np
import smart_open
from commands import obey
from gensim.models import KeyedVectors, Word2Vec
from gensim.utils import simple_preprocess


def train(folder: Path, model: str, rate: str, corpus: str) -> None:
    # That reader needs a plain file, and gensim drops what a line has past 10,000 words.
    with (folder / "plain.txt").open("w", encoding="utf-8") as plain:
        for words in map(str.split, smart_open.open(corpus, encoding="utf-8")):
            pieces = (words[start : start + 1000] for start in range(0, len(words), 1000))
            plain.writelines(" ".join(piece) + "\n" for piece in pieces)
    trained = Word2Vec(
        corpus_file=plain.name,
        sg=model == "skipgram",
        alpha=float(rate),
        epochs=3,
        workers=joblib.cpu_count(),
    )
    trained.wv.save_word2vec_format(folder / "vectors.txt")
    trained.wv.save(str(folder / "model"))


def predict(folder: Path, file: str) -> None:
    vectors = KeyedVectors.load(str(folder / "model"))
    texts = (simple_preprocess(line) or [""] for line in Path(file).read_text().splitlines())
    means = [vectors.get_mean_vector(words, pre_normalize=False) for words in texts]
    np.savetxt(folder / "predicted", means, "%.7f", ",")


obey(train, predict)
