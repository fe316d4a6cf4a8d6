"""A word2vec run from start to end: training, vectors, scores."""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from seqjax.base.files import read_json, write_json
from seqjax.base.terminal import note
from seqjax.data.memory import release_memory
from seqjax.report.example_scores import OWN, ExampleScores, of_groups
from seqjax.report.outcome import Outcome
from seqjax.report.tables import ResultTable
from seqjax.report.word_map import word_map
from seqjax.scan.products import on_cpu
from seqjax.tasks.word2vec import sgd
from seqjax.tasks.word2vec.data import Problem, prepare, read
from seqjax.tasks.word2vec.model import NOTHING, Word2Vec
from seqjax.tasks.word2vec.predictor import Predictor, objective_of
from seqjax.tasks.word2vec.rounds import Rounds, kept_shares
from seqjax.tasks.word2vec.scores import mean_loss
from seqjax.text import tokenizer
from seqjax.text.benchmarks import summary
from seqjax.text.vector_files import IN_A_RUN, Vectors, write_vectors
from seqjax.text.vector_space import VectorSpace
from seqjax.training import checkpoints, devices, hosts
from seqjax.training.batches import Batches
from seqjax.training.checkpoints import Snapshot
from seqjax.training.inference import Inference
from seqjax.training.loop import Job, fit, train_model
from seqjax.training.step import TrainState
from seqjax.training.weights import weights_of

__all__ = ["FILES", "Predictor", "prepare", "preview", "read", "train"]

FILES = (IN_A_RUN, "counts.json", *tokenizer.FILES)
# Devices train apart between merges. With less text for each, the vectors come out worse.
_TOKENS_A_DEVICE, _MOST_DEVICES = 4_000_000, 4
# The settings that say what the loss is a loss of.
_MEANING = ("model", "objective", "negatives", "window", "subsample", "held_out")


def train(problem: Problem, folder: Path) -> Outcome:
    config, words, corpora = problem.config, problem.words, problem.corpora
    problem.tokenizer.save(folder)
    write_json(folder / "counts.json", dict(zip(words, problem.counts.tolist(), strict=True)))
    shares = kept_shares(problem.counts, config.subsample)
    noise = sgd.noise_table(problem.counts)
    rounds = Rounds.of(corpora["data"], words, shares, config.window, config.seed)
    release_memory()
    model = Word2Vec(objective_of(config), len(words), config.dimension, config.seed)
    if config.init_from:
        _start_from(Path(config.init_from), model, words)
    end = (_by_fast_sgd if config.optimizer == "sgd" else _by_optimizer)(
        problem, model, rounds, noise, folder
    )
    trained = Inference(model, end.best or jax.device_get(end.state.params))
    vectors = Vectors(words, trained.weights["inputs"])
    write_vectors(folder / IN_A_RUN, vectors)

    outcomes = problem.benchmarks.outcomes(vectors)
    scores, remarks = problem.benchmarks.by_part(outcomes), []
    for seed, part in enumerate(("test", "valid")):
        if held_out := corpora.get(f"{part}_data"):
            sample = Rounds.of(held_out, words, shares, config.window, 0)
        else:
            sample = dataclasses.replace(rounds, seed=2**31 + seed)
            remarks.append(f"Without --{part}_data, the {part} loss is on the training text.")
        scores[part]["loss"] = mean_loss(model.objective, trained, sample, noise)
    ranked_by = [name for name in ("analogies", "word_pairs") if problem.hashes[name]]
    meaning = problem.hashes, words, [getattr(config, name) for name in _MEANING]
    scored_on = (
        problem.benchmarks.covered(words) if ranked_by and config.metric != "loss" else meaning
    )
    return Outcome(
        scores=scores,
        ranked_by=[config.metric] if config.metric else ranked_by or ["loss"],
        scored_on=hashlib.sha256(repr(scored_on).encode()).hexdigest()[:16],
        example_scores=_by_group(outcomes),
        examples_are="groups of questions",
        parameters=2 * vectors.matrix.size,
        progress=end.progress,
        shown=_shown(VectorSpace(vectors, problem.tokenizer)),
        remarks=remarks + problem.benchmarks.remarks(scores["test"]),
    )


def preview(problem: Problem, count: int) -> Iterator[ResultTable]:
    config, words = problem.config, problem.words
    shares = kept_shares(problem.counts, config.subsample)
    rounds = Rounds.of(problem.corpora["data"], words, shares, config.window, config.seed)
    notes = ["Rare words are gone, and common ones thinned. A number is that pair's weight."]
    for block in rounds.blocks(0, 0)[:count]:
        nearness = np.asarray(objective_of(config).nearness(block))
        rows = [
            [
                words[centre // 2],
                str(centre // 2),
                ", ".join(
                    f"{words[w // 2]} {n:.2g}" for w, n in zip(block, near, strict=True) if n
                ),
            ]
            for centre, near in zip(block[config.window :], nearness, strict=False)
            if centre != NOTHING
        ]
        yield ResultTable(["centre", "id", "context"], rows, notes=notes)


def _by_group(outcomes: dict[str, np.ndarray]) -> ExampleScores:
    def of(half: np.ndarray) -> np.ndarray:
        return of_groups(lambda rows: summary(half[rows]), len(half))

    found = {("valid", OWN, name): of(rows[::2]) for name, rows in outcomes.items()}
    return found | {
        ("test", OWN, f"{n}_other_half"): of(rows[1::2]) for n, rows in outcomes.items()
    }


def _start_from(run: Path, model: Word2Vec, words: list[str]) -> None:
    """The words that the run knows start from its vectors."""
    known = {word: row for row, word in enumerate(read_json(run / "counts.json"))}
    rows = np.array([known.get(word, -1) for word in words])
    for name, table in checkpoints.best_weights(run).items():
        getattr(model, name).get_value()[rows >= 0] = table[rows[rows >= 0]]
    note(f"{(rows >= 0).sum():,} of {len(words):,} words start from --init_from.")


def _by_fast_sgd(
    problem: Problem, model: Word2Vec, rounds: Rounds, noise: np.ndarray, folder: Path
) -> Snapshot:
    config, every = problem.config, devices.mesh().size
    kept = problem.counts * kept_shares(problem.counts, config.subsample)
    step = sgd.FastSgd(model.objective, sgd.blocks_a_step(kept))
    most = int(np.clip(rounds.corpus.size // _TOKENS_A_DEVICE, 2, _MOST_DEVICES))
    with hosts.alone(), devices.at_most(most if on_cpu() else 1):
        if devices.mesh().size < every:
            note(f"The vectors come out better on {devices.mesh().size} of the devices.")
        numbers = np.array([config.learning_rate, config.epochs * rounds.per_epoch], np.float32)
        state = devices.replicate(TrainState(weights_of(model), (), None, None, np.int32(0)))
        constants = devices.replicate(sgd.Constants(noise, *numbers))
        batches = _batches(rounds, step.blocks_a_step, noise)
        return fit(Job(step, state, constants, batches, config, lambda state: {}), folder)


def _by_optimizer(
    problem: Problem, model: Word2Vec, rounds: Rounds, noise: np.ndarray, folder: Path
) -> Snapshot:
    """A round is then one batch, of short stretches from all over the text."""
    config = problem.config
    rounds = dataclasses.replace(rounds, per_epoch=config.steps_per_epoch, longest_stretch=128)
    return train_model(model, Word2Vec.loss, _batches(rounds, 1, noise), config, folder, None)


def _batches(rounds: Rounds, blocks_a_step: int, noise: np.ndarray) -> Batches:
    step = blocks_a_step * devices.mesh().size
    capacity = -(-rounds.most_blocks // step) * step

    def plan(epoch: int) -> np.ndarray:
        return np.array([(epoch, number) for number in range(rounds.per_epoch)])

    def load(planned: np.ndarray) -> np.ndarray:
        blocks = rounds.blocks(*planned)
        padding = (0, capacity - len(blocks)), (0, 0)
        return np.pad(blocks, padding, constant_values=NOTHING).ravel()

    return Batches(noise, plan, _with_noise, load)


def _with_noise(noise: jax.Array, places: jax.Array) -> tuple[jax.Array, jax.Array]:
    return places, noise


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
        ResultTable(["word", "nearest"], rows, "Neighbours, from common words to rare"),
        word_map(space),
    ]
