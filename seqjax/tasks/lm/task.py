"""A language model's run from start to end: training, scores, samples."""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.files import write_text
from seqjax.base.terminal import note
from seqjax.data.splits import SEEN, save_seen
from seqjax.report.example_scores import OWN, of_ratio
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.tables import ResultTable
from seqjax.tasks.lm.baseline import KneserNey
from seqjax.tasks.lm.config import SamplingConfig
from seqjax.tasks.lm.data import Problem, batches_of, chunk_starts, prepare, read
from seqjax.tasks.lm.model import LanguageModel, row_losses, row_starts, scores_from, scores_of
from seqjax.tasks.lm.overlap import fingerprints
from seqjax.tasks.lm.predictor import Predictor, continuations
from seqjax.text import codec as codecs
from seqjax.text.vector_files import IN_A_RUN, Vectors, write_vectors
from seqjax.training.inference import Inference
from seqjax.training.loop import start_from_run, train_model
from seqjax.training.weights import count_parameters

__all__ = ["FILES", "Predictor", "make_model", "prepare", "preview", "read", "train"]

FILES = (*codecs.FILES, IN_A_RUN, SEEN, "samples.txt")
_VALIDATION_TOKENS = 100_000


def make_model(problem: Problem) -> LanguageModel:
    return LanguageModel(problem.config, len(problem.codec))


def train(problem: Problem, folder: Path) -> Outcome:
    config, codec, streams = problem.config, problem.codec, problem.streams
    codec.save(folder)
    save_seen(folder, fingerprints(np.append(streams["train"], streams["valid"])), config)
    model = make_model(problem)
    note(f"Model: {config.model} {config.hidden}; {count_parameters(model):,} parameters.")
    start_from_run(model, config.init_from)

    def validate(weights: Any) -> dict[str, float]:
        sample = streams["valid"][:_VALIDATION_TOKENS]
        return {"loss": scores_of(Inference(model, weights, config.precision), sample)["loss"]}

    batches, carry = (
        batches_of(streams["train"], config),
        model.initial_states(config.batch_size),
    )
    end = train_model(model, LanguageModel.loss, batches, config, folder, validate, carry)
    inference, first = Inference(model, end.best, config.precision), codecs.LINE_END + 1
    table = end.best["embedding.table"]
    write_vectors(folder / IN_A_RUN, Vectors(codec.vocabulary.tokens[first:], table[first:]))

    order = {"characters": 6, "subwords": 4}.get(config.tokenizer, 3)
    counts, name = KneserNey(streams["train"], len(codec), order), f"kneser_ney_{order}"
    scores, others, by_example = {}, {}, {}
    for part in HELD_OUT:
        tokens, starts = streams[part], row_starts(streams[part])
        own, counted = row_losses(inference, tokens), np.add.reduceat(counts.losses(tokens), starts)
        scores[part], others[part] = scores_from(own, tokens), {name: scores_from(counted, tokens)}
        for whose, losses in {OWN: own, name: counted}.items():
            by_example[part, whose, "loss"] = of_ratio(losses, np.diff([*starts, len(tokens)]))
    # A loss by the token means something only for these tokens, of this vocabulary.
    meaning = repr(codec.vocabulary.known).encode() + b"".join(streams[p].data for p in HELD_OUT)
    return Outcome(
        scores=scores,
        baselines=others,
        ranked_by=["loss"],
        scored_on=hashlib.sha256(meaning).hexdigest()[:16],
        example_scores=by_example,
        examples_are="blocks of text",
        parameters=count_parameters(model),
        progress=end.progress,
        shown=[_samples(inference, codec, folder)],
    )


def preview(problem: Problem, count: int) -> Iterator[ResultTable]:
    stream, tokens = problem.streams["train"], problem.codec.vocabulary.tokens
    for start in chunk_starts(len(stream), problem.config, 0)[0, :count]:
        ids = stream.take(start + np.arange(problem.config.max_length + 1), mode="wrap")
        rows = [
            [repr(tokens[a]), str(a), repr(tokens[b]), str(b)] for a, b in itertools.pairwise(ids)
        ]
        yield ResultTable(["input", "id", "target", "id"], rows, repr(problem.codec.decode(ids)))


def _samples(inference: Inference, codec: codecs.Codec, folder: Path) -> ResultTable:
    length = 400 if codec.tokenizer.kind == "characters" else 100
    rows = [
        [
            str(t),
            *continuations(inference, codec, [""], SamplingConfig(temperature=t, length=length)),
        ]
        for t in (0.5, 0.8, 1.0)
    ]
    write_text(
        folder / "samples.txt", "\n".join(f"# temperature {t}\n{text}\n" for t, text in rows)
    )
    return ResultTable(["temperature", "text"], rows, "Samples")
