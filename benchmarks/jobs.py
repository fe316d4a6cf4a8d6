"""Whole commands beside their peers: from files to a score, then `predict` on many inputs."""

import dataclasses
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import samples
from cases import HAS_BFLOAT16
from timing import HERE, Bench, apart, environment, own, table, timed

# How each data set's file begins.
FILES = {
    "jena": ["jena_hourly"],
    "reviews": ["imdb_train"],
    "test_reviews": ["imdb_test"],
    "corpus": ["text8", "wiki"],
    "analogies": ["questions-words"],
    "word_pairs": ["wordsim353"],
    "plays": ["shakespeare"],
    "german": ["multi30k_train.de"],
}
MULTI30K = "--data={pairs}_train.de,{pairs}_train.en --valid_data={pairs}_valid.de,{pairs}_valid.en"
MULTI30K += " --test_data={pairs}_test.de,{pairs}_test.en"
IMDB = "--data={reviews} --test_data={test_reviews}"
SERIES = "forecast --data={series} --series=series --time=time --target=value --lookback=24 "
SERIES += "--horizon=12 --steps_per_epoch=400 --nopadding --noprofiles --nocombine --norefit"
# As the peers have it.
PRECISION = f"--precision={'bfloat16' if HAS_BFLOAT16 else 'float32'}"
GRID = "--vary=model=rnn,gru,lstm --vary=learning_rate=0.001,0.003 --seeds=3"


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    # {jena} and the like stand for files. A peer's line is its script, then its arguments.
    command: str
    peers: dict[str, str]
    score: str
    # What makes the inputs of `predict`, from what, and the command's flags.
    inputs: tuple[Callable, str, str] | None = None
    in_quick: bool = False
    # A short job moves the most with the machine's noise, and gets at least three turns.
    is_short: bool = False


def recipe(path: str) -> str:
    return f"{path.partition('/')[0]} --flagfile={{recipes}}/{path}.flags"


JOBS = [
    Job(
        "Jena, LSTM",
        f"{recipe('forecast/jena_textbook')} --data={{jena}}",
        {
            "PyTorch": "jena torch {jena} lstm 0.001 1",
            "Keras on JAX": "jena jax {jena} lstm 0.001 1",
            "Keras on TensorFlow": "jena tensorflow {jena} lstm 0.001 1",
        },
        "mae",
        in_quick=True,
        is_short=True,
    ),
    Job(
        "Many series, GRU",
        f"{SERIES} --model=gru --hidden=32 --epochs=3 --batch_size=256 --patch=1",
        {"PyTorch": "series {series}"},
        "mae",
        (samples.series_ends, "series", ""),
        is_short=True,
    ),
    Job(
        "IMDB, TF-IDF",
        f"{recipe('sentiment/imdb_tfidf')} {IMDB}",
        {"scikit-learn": "tfidf {reviews} {test_reviews}"},
        "accuracy",
        (samples.reviews, "test_reviews", ""),
        in_quick=True,
        is_short=True,
    ),
    Job(
        "IMDB, BiLSTM",
        f"{recipe('sentiment/imdb_bilstm')} {IMDB}",
        {"PyTorch": "bilstm {reviews} {test_reviews}"},
        "accuracy",
        (samples.reviews, "test_reviews", ""),
    ),
    Job(
        "Skip-gram",
        f"{recipe('word2vec/skipgram')} --data={{corpus}}",
        {"gensim": "word2vec skipgram 0.05 {corpus}"},
        "analogies",
    ),
    Job(
        "CBOW",
        f"{recipe('word2vec/cbow')} --data={{corpus}}",
        {"gensim": "word2vec cbow 0.05 {corpus}"},
        "analogies",
        (samples.lines, "plays", ""),
        is_short=True,
    ),
    Job(
        "Shakespeare, quick",
        f"{recipe('lm/shakespeare_quick')} --data={{plays}} {PRECISION}",
        {"PyTorch, same recipe": "lm same {plays}", "PyTorch, usual recipe": "lm usual {plays}"},
        "loss",
        (samples.prompts, "plays", "--length=20"),
    ),
    Job(
        "Jena, quick",
        f"{recipe('forecast/jena_quick')} --data={{jena}}",
        {"PyTorch, usual recipe": "jena torch {jena} lstm 0.001 1"},
        "mae",
        is_short=True,
    ),
    Job(
        "Many series, quick",
        f"{SERIES} --epochs=1 --batch_size=128 --learning_rate=0.01 --patch=4",
        {"PyTorch, usual recipe": "series {series}"},
        "mae",
        is_short=True,
    ),
    Job(
        "IMDB, quick",
        f"{recipe('sentiment/imdb_quick')} {IMDB}",
        {"PyTorch, usual recipe": "bilstm {reviews} {test_reviews}"},
        "accuracy",
    ),
    Job(
        "Multi30k, quick",
        f"{recipe('translate/multi30k_quick')} {MULTI30K} {PRECISION}",
        {
            "PyTorch, same recipe": "translate same {pairs}",
            "PyTorch, usual recipe": "translate usual {pairs}",
        },
        "bleu",
        (samples.lines, "german", ""),
    ),
    Job(
        "Jena, a grid of 18 runs",
        f"ablate {recipe('forecast/jena_textbook')} --data={{jena}} {GRID}",
        {
            "PyTorch": "jena torch {jena} rnn,gru,lstm 0.001,0.003 3",
            "Keras on JAX": "jena jax {jena} rnn,gru,lstm 0.001,0.003 3",
        },
        "mae",
    ),
]


class Files(dict):
    """Finds a data set's file when a command first names it."""

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__(recipes=HERE.parent / "experiments")
        self.data, self.scratch = data, scratch

    def __missing__(self, name: str) -> object:
        if name == "pairs":
            return str(self["german"]).removesuffix("_train.de")
        if name == "series":
            return samples.series(self.scratch / "series.csv", 1000, 200)
        found = [path for start in FILES[name] for path in self.data.rglob(f"{start}*")]
        return min(found) if found else sys.exit(f"{self.data} has no {FILES[name][0]} file.")

    def words(self, line: str) -> list[str]:
        return [word.format_map(self) for word in line.split()]


def peer(bench: Bench, script: str, *arguments: object) -> dict[str, float]:
    return timed([bench.python, HERE / f"peers/{script}.py", *arguments], environment(True))


def trained(bench: Bench, job: Job, files: Files, name: str, folder: Path) -> tuple[float, float]:
    """A contender's seconds and score."""
    folder.mkdir(parents=True)
    if name == "seqjax":
        found, vectors = own(folder, *files.words(job.command), f"--out={folder}/run"), "run"
        tests = [json.loads(path.read_text())["test"] for path in folder.rglob("metrics.json")]
        if job.score != "analogies":
            found[job.score] = statistics.mean(test[job.score] for test in tests)
    else:
        script, *arguments = files.words(job.peers[name])
        found, vectors = peer(bench, script, "train", folder, *arguments), "vectors.txt"
    if job.score == "analogies":
        flags = files.words("--analogies={analogies} --word_pairs={word_pairs}")
        found[job.score] = own(folder, "vectors", "evaluate", folder / vectors, *flags)[job.score]
    return found["seconds"], found[job.score]


def predicted(bench: Bench, job: Job, files: Files, folders: dict[str, Path]) -> list[str]:
    (make, source, flags), (name, line) = job.inputs, next(iter(job.peers.items()))
    folder, many = folders["seqjax"], 10_000 if bench.quick else 100_000

    def ours(count: int) -> tuple[float, Path]:
        given = apart(make, files[source], folder, count)
        options = f"--data={given}", f"--out={folder}/predicted", *flags.split()
        return own(folder, "predict", folder / "run", *options)["seconds"], given

    few, again, (seconds, given) = ours(3)[0], ours(3)[0], ours(many)
    other = peer(bench, line.split()[0], "predict", folders[name], given)["seconds"]
    times = f"{few:.1f}, {again:.1f}", f"{many:,}", f"{seconds:.1f}", f"{other:.1f}"
    return [job.name, *times, name, f"**{other / seconds:.2f}**"]


def measure(bench: Bench) -> Iterator[str]:
    predictions = []

    def rows(job: Job, scratch: Path) -> Iterator[list[str]]:
        files, names = Files(bench.data, scratch), ["seqjax", *job.peers]
        turns = []
        for turn in range(max(bench.turns, 3 if job.is_short and not bench.quick else 1)):
            folders = {name: scratch / f"{turn}" / name for name in names}
            turns.append({n: trained(bench, job, files, n, folders[n]) for n in names})
        medians = {n: [statistics.median(t[n][k] for t in turns) for k in (0, 1)] for n in names}
        seconds, score = medians.pop("seqjax")
        for name, (other, its_score) in medians.items():
            times = f"{seconds:.1f}", f"{other:.1f}", name, f"**{other / seconds:.2f}**"
            yield [job.name, *times, f"{job.score} {score:.4g}, {its_score:.4g}"]
        if job.inputs:
            predictions.append(predicted(bench, job, files, folders))

    def every_row() -> Iterator[list[str]]:
        for job in (job for job in JOBS if job.in_quick or not bench.quick):
            with tempfile.TemporaryDirectory() as scratch:
                yield from rows(job, Path(scratch))

    yield from table("job | seqjax, s | peer, s | peer | ratio | score: seqjax, peer", every_row())
    header = "`predict` | 3 inputs, s: first, again | inputs | seqjax, s | peer, s | peer | ratio"
    yield from table(header, predictions)
