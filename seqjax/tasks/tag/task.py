"""A tagger's run from start to end: training, scores, samples."""

import collections
import itertools
from pathlib import Path

import numpy as np

from seqjax.base.files import write_json
from seqjax.base.terminal import note
from seqjax.data.buckets import training_groups
from seqjax.data.ragged import Ragged
from seqjax.data.splits import SEEN, save_seen
from seqjax.report.example_scores import OWN, of_ratio
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.tables import ResultTable
from seqjax.tasks.tag import features, scores
from seqjax.tasks.tag.data import Problem, digest_of, prepare, read
from seqjax.tasks.tag.model import Tagger, tagged, with_weights
from seqjax.tasks.tag.predictor import LEXICON, Predictor
from seqjax.text import language_model
from seqjax.text.segmentation import plain
from seqjax.training.batches import Batches, Bucket, bucketed
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import Weights, count_parameters

__all__ = ["FILES", "Predictor", "make_model", "prepare", "preview", "read", "train"]

FILES = (features.FILE, features.VECTORS, LEXICON, SEEN, language_model.FOLDER)
# Padding that takes as long to train on as another shape takes to compile.
_WORTH_A_SHAPE = 150_000


def make_model(problem: Problem) -> Tagger:
    return Tagger(problem.config, problem.features)


def train(problem: Problem, folder: Path) -> Outcome:
    config, parts, model = problem.config, problem.parts, make_model(problem)
    problem.features.save(folder)
    write_json(folder / LEXICON, problem.lexicon)
    save_seen(folder, problem.seen, config)
    _start(model, problem)
    note(f"Model: {config.model} {config.hidden}; {count_parameters(model):,} parameters.")
    of_entities, metric = bool(problem.features.tags.prefixes), config.deciding()[0]
    wanted = {p: list(map(problem.features.tags.in_own_scheme, parts[p].tags)) for p in HELD_OUT}

    def answers(weights: Weights, part: str) -> list[list[str]]:
        return tagged(
            with_weights(config, problem.features, weights), problem.features, parts[part].tokens
        )

    def ratios(found: list[list[str]], part: str) -> dict[str, np.ndarray]:
        return scores.ratios(found, parts[part].tokens, wanted[part], problem.lexicon, of_entities)

    def validate(weights: Weights) -> dict[str, float]:
        found = scores.totals(ratios(answers(weights, "valid"), "valid"))
        return {name: found[name] for name in config.deciding("accuracy")}

    end = train_model(model, Tagger.loss, _batches(problem), config, folder, validate)
    found = {(part, OWN): answers(end.best, part) for part in HELD_OUT}
    found |= {
        (p, scores.BASELINE): scores.baseline(problem.lexicon, parts[p].tokens) for p in HELD_OUT
    }
    terms = {key: ratios(tags, key[0]) for key, tags in found.items()}
    return Outcome(
        scores={part: scores.totals(terms[part, OWN]) for part in HELD_OUT},
        baselines={
            p: {scores.BASELINE: scores.totals(terms[p, scores.BASELINE])} for p in HELD_OUT
        },
        ranked_by=[metric],
        scored_on=digest_of(*(parts[part] for part in HELD_OUT))[:16],
        example_scores={(*key, metric): of_ratio(*pairs[metric]) for key, pairs in terms.items()},
        examples_are="sentences",
        parameters=count_parameters(model),
        progress=end.progress,
        shown=[
            scores.by_tag(found["test", OWN], parts["test"].tags, of_entities),
            scores.samples(found["test", OWN], parts["test"].tokens, wanted["test"]),
        ],
    )


def preview(problem: Problem, count: int) -> list[ResultTable]:
    known, (tokens, tags, _) = problem.features, problem.parts["train"]
    (codes, inputs), tables = known.encode(tokens[:count]), []
    for own, row, wanted in zip(tokens, codes.tolist(), known.tags.ids(tags[:count]), strict=False):
        rows = [
            [
                token,
                known.words.tokens[word],
                str(word),
                " ".join(map(str, ids[ids > 0])),
                known.tags.names[tag],
            ]
            for token, word, ids, tag in zip(own, *inputs(np.array(row))[:2], wanted, strict=True)
        ]
        tables.append(ResultTable(["token", "word", "id", "characters", "target"], rows))
    return tables


def _start(model: Tagger, problem: Problem) -> None:
    run = problem.config.init_from
    if run and not Path(run, features.FILE).exists() and model.reader:
        start_from_run(model.reader, run)
    elif run:
        is_same = features.Features.load(Path(run)).tags.names == problem.features.tags.names
        start_from_run(model, run, () if is_same else ("head.kernel", "head.bias", "transitions"))
    if problem.config.vectors and problem.features.vectors is not None:
        table = model.words.table.get_value()
        start = problem.features.vectors[: len(table)]
        table[start.any(1)] = start[start.any(1)]


def _batches(problem: Problem) -> Batches:
    config, train = problem.config, problem.parts["train"]
    codes, inputs = problem.features.encode(train.tokens)
    codes = codes.cut(config.max_length)[0]
    tags = codes.with_values(Ragged.of(problem.features.tags.ids(train.tags)).values + 1)

    times = collections.Counter(map(plain, itertools.chain(*train.tokens)))
    counts = np.array([times[word] for word in problem.features.words.tokens], np.float32)

    def bucket(rows: np.ndarray, real: np.ndarray) -> Bucket:
        padded = inputs(codes.batches(rows))
        return Bucket((padded, tags.batches(rows) * real[..., None] - 1, counts[padded.words]))

    groups = training_groups(codes.lengths, config.batch_size, _WORTH_A_SHAPE / config.epochs)
    return bucketed(groups, bucket, config)
