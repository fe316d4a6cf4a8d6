"""Times a recipe of the text tasks beside its peers.

tfidf TRAIN TEST        bilstm TRAIN TEST        skipgram|cbow CORPUS ANALOGIES WORD_PAIRS
"""

import argparse
import csv
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import race_commands, timed

HERE = Path(__file__).parent
Contenders = dict[str, Callable[[Path], dict[str, float]]]


def own(task: str, recipe: str, folder: Path, *flags: str) -> dict[str, float]:
    """The whole command, with an empty compilation cache."""
    command = [sys.executable, "-m", "seqjax", task, f"--out={folder}/run", *flags]
    command.insert(4, f"--flagfile={HERE.parent}/experiments/{task}/{recipe}.flags")
    seconds = timed(command, peer=False, SEQJAX_CACHE=str(folder))["seconds"]
    test = json.loads((folder / "run/metrics.json").read_text())["test"]
    return {"seconds": seconds} | {name: test[name] for name in ["accuracy"] if name in test}


def tfidf(python: str, train: str, test: str) -> Contenders:
    flags = f"--data={train}", f"--test_data={test}"
    return {
        "seqjax": lambda folder: own("sentiment", "imdb_tfidf", folder, *flags),
        "scikit-learn": lambda _: timed([python, HERE / "peer_tfidf.py", train, test]),
    }


def bilstm(python: str, train: str, test: str) -> Contenders:
    def epoch(folder: Path) -> dict[str, float]:
        found = own("sentiment", "imdb_bilstm", folder, f"--data={train}", f"--test_data={test}")
        rows = csv.DictReader((folder / "run/history.csv").read_text().splitlines())
        first, *later = np.diff([0, *(float(row["seconds"]) for row in rows)])
        return found | {
            "seconds": statistics.median(later),
            "first": first,
            "all": found["seconds"],
        }

    peer = [python, HERE / "peer_bilstm.py"]
    return {
        "seqjax": epoch,
        "PyTorch": lambda _: timed([*peer, "torch", train]),
        "Keras on JAX": lambda _: timed([*peer, "keras", train], KERAS_BACKEND="jax"),
        "Keras on TensorFlow": lambda _: timed([*peer, "keras", train], KERAS_BACKEND="tensorflow"),
    }


def word2vec(model: str, python: str, corpus: str, analogies: str, pairs: str) -> Contenders:
    def scored(found: dict[str, float], vectors: Path) -> dict[str, float]:
        command = [sys.executable, "-m", "seqjax", "vectors", "evaluate", vectors]
        scores = timed([*command, f"--analogies={analogies}", f"--word_pairs={pairs}"])
        return found | {name: scores[name] for name in ("analogies", "word_pairs")}

    peer = [python, HERE / "peer_word2vec.py", corpus, model]
    return {
        "seqjax": lambda f: scored(own("word2vec", model, f, f"--data={corpus}"), f / "run"),
        "gensim": lambda f: scored(timed([*peer, f / "vectors.txt"]), f / "vectors.txt"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["tfidf", "bilstm", "skipgram", "cbow"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    jobs = {"tfidf": tfidf, "bilstm": bilstm}
    job = jobs.get(options.job, lambda *given: word2vec(options.job, *given))
    race_commands(job(options.python, *options.files), options.turns)


if __name__ == "__main__":
    main()
