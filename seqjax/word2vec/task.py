"""A word2vec run from start to end: training, vectors, scores."""

import dataclasses
import hashlib
from pathlib import Path

import jax
import numpy as np

from seqjax.data.memory import release_memory
from seqjax.files import write_json
from seqjax.report.outcome import Outcome
from seqjax.report.tables import Table
from seqjax.report.word_map import word_map
from seqjax.terminal import note
from seqjax.text import tokenizer
from seqjax.text.vector_files import IN_A_RUN, Vectors, write_vectors
from seqjax.text.vector_space import VectorSpace
from seqjax.training import devices
from seqjax.training.checkpoints import Snapshot
from seqjax.training.loop import Job, fit
from seqjax.word2vec import descent
from seqjax.word2vec.data import Problem, prepare, read
from seqjax.word2vec.model import NOTHING
from seqjax.word2vec.predictor import Predictor, objective_of
from seqjax.word2vec.rounds import Rounds, kept_shares
from seqjax.word2vec.scores import mean_loss

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = (IN_A_RUN, "counts.json", *tokenizer.FILES)
# Devices train apart between merges. With less text for each, the vectors come out worse.
_TOKENS_A_DEVICE = 4_000_000
# The settings that say what the loss is a loss of.
_MEANING = ("model", "objective", "negatives", "window", "subsample")


def train(problem: Problem, folder: Path) -> Outcome:
    config, words, corpora = problem.config, problem.words, problem.corpora
    problem.tokenizer.save(folder)
    write_json(folder / "counts.json", dict(zip(words, problem.counts.tolist(), strict=True)))
    shares = kept_shares(problem.counts, config.subsample)
    noise = descent.noise_table(problem.counts)
    rounds = Rounds.of(corpora["data"], words, shares, config.window, config.seed)
    release_memory()
    every = devices.mesh().size
    with devices.at_most(max(rounds.corpus.size // _TOKENS_A_DEVICE, 2)):
        if devices.mesh().size < every:
            note(f"A text of this size trains better on {devices.mesh().size} of the devices.")
        end = _fit(problem, rounds, shares, noise, folder)
    tables = devices.replicate(jax.device_get(end.state.tables))
    vectors = Vectors(words, np.asarray(tables.inputs))
    write_vectors(folder / IN_A_RUN, vectors)

    scores, remarks = problem.benchmarks.by_part(vectors), []
    for seed, part in enumerate(("test", "valid")):
        if held_out := corpora.get(f"{part}_data"):
            sample = Rounds.of(held_out, words, shares, config.window, 0)
        else:
            sample = dataclasses.replace(rounds, seed=2**31 + seed)
            remarks.append(f"Without --{part}_data, the {part} loss is on the training text.")
        scores[part]["loss"] = mean_loss(objective_of(config), tables, sample, noise)
    ranked_by = [name for name in ("analogies", "word_pairs") if problem.hashes[name]]
    meaning = problem.hashes, words, [getattr(config, name) for name in _MEANING]
    scored_on = problem.benchmarks.covered(words) if ranked_by else meaning
    return Outcome(
        scores=scores,
        baselines={},
        ranked_by=ranked_by or ["loss"],
        scored_on=hashlib.sha256(repr(scored_on).encode()).hexdigest()[:16],
        parameters=2 * vectors.matrix.size,
        position=end.position,
        shown=_shown(VectorSpace(vectors, problem.tokenizer)),
        remarks=remarks + problem.benchmarks.remarks(scores["test"]),
    )


def _fit(
    problem: Problem, rounds: Rounds, shares: np.ndarray, noise: np.ndarray, folder: Path
) -> Snapshot:
    config = problem.config
    assert config.epochs
    method = descent.Descent(objective_of(config), descent.blocks_a_step(problem.counts * shares))
    step = method.blocks_a_step * devices.mesh().size
    capacity = -(-rounds.most_blocks // step) * step

    def plan(epoch: int) -> np.ndarray:
        return np.array([(epoch, number) for number in range(rounds.per_epoch)])

    def load(planned: np.ndarray) -> np.ndarray:
        blocks = rounds.blocks(*planned)
        return np.pad(
            blocks, ((0, capacity - len(blocks)), (0, 0)), constant_values=NOTHING
        ).ravel()

    tables = descent.first_tables(len(problem.words), config.dimension, config.seed)
    numbers = np.array([config.learning_rate, config.epochs * rounds.per_epoch], np.float32)
    state = devices.replicate(descent.State(tables, np.zeros((), np.int32)))
    constants = devices.replicate(descent.Constants(noise, *numbers))
    job = Job.of(config, method, state, constants, plan, None)
    return fit(dataclasses.replace(job, load=load), folder)


def _shown(space: VectorSpace) -> list:
    words = space.vectors.words
    ranks = np.unique(
        np.geomspace(min(30, len(words) / 8 + 1), len(words) / 4 + 1, 12).astype(int) - 1
    )
    rows = [
        [words[rank], ", ".join(word for word, _ in space.neighbors(words[rank], 8))]
        for rank in ranks
    ]
    return [
        Table(["word", "nearest"], rows, "Neighbours, from common words to rare"),
        word_map(space),
    ]
