"""A language model's run from start to end: training, scores, samples."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.data.splits import SEEN, save_seen
from seqjax.files import write_text
from seqjax.lm.baseline import KneserNey
from seqjax.lm.config import SamplingConfig
from seqjax.lm.data import Problem, chunk_starts, prepare, read
from seqjax.lm.model import LanguageModel, scores_of, with_perplexity
from seqjax.lm.overlap import fingerprints
from seqjax.lm.predictor import Predictor, continuations
from seqjax.report.outcome import HELD_OUT, Outcome
from seqjax.report.tables import Table
from seqjax.terminal import note
from seqjax.text import codec as codecs
from seqjax.text.vector_files import IN_A_RUN, Vectors, write_vectors
from seqjax.training.applied import Applied, count_parameters
from seqjax.training.descent import start_descent
from seqjax.training.loop import Job, fit

__all__ = ["FILES", "Predictor", "prepare", "read", "train"]

FILES = (*codecs.FILES, IN_A_RUN, SEEN, "samples.txt")
_VALIDATION_TOKENS = 100_000


def train(problem: Problem, folder: Path) -> Outcome:
    config, codec, streams = problem.config, problem.codec, problem.streams
    codec.save(folder)
    save_seen(folder, fingerprints(np.append(streams["train"], streams["valid"])))
    model = LanguageModel(config, len(codec))
    note(f"Model: {config.model} {config.hidden}; {count_parameters(model):,} parameters.")
    carried = model.network.initial_states(config.batch_size)
    parts = start_descent(model, LanguageModel.loss, streams["train"], config, carried=carried)

    def validate(weights: Any) -> dict[str, float]:
        sample = streams["valid"][:_VALIDATION_TOKENS]
        return {"loss": scores_of(Applied.of(model, weights, config.precision), sample)["loss"]}

    plan = functools.partial(chunk_starts, len(streams["train"]), config)
    end = fit(Job.of(config, *parts, plan, validate), folder)
    applied, first = Applied.of(model, end.best, config.precision), codecs.LINE_END + 1
    table = np.asarray(applied.model().embedding.table.get_value())
    write_vectors(folder / IN_A_RUN, Vectors(codec.vocabulary.tokens[first:], table[first:]))

    order = {"characters": 6, "subwords": 4}.get(config.tokenizer, 3)
    counts = KneserNey(streams["train"], len(codec), order)
    others = {
        p: {f"kneser_ney_{order}": with_perplexity(counts.loss(streams[p]))} for p in HELD_OUT
    }
    # A loss by the token means something only for these tokens, of this vocabulary.
    meaning = repr(codec.vocabulary.known).encode() + b"".join(streams[p].data for p in HELD_OUT)
    return Outcome(
        scores={part: scores_of(applied, streams[part]) for part in HELD_OUT},
        baselines=others,
        ranked_by=["loss"],
        scored_on=hashlib.sha256(meaning).hexdigest()[:16],
        parameters=count_parameters(model),
        position=end.position,
        shown=[_samples(applied, codec, folder)],
    )


def _samples(applied: Applied, codec: codecs.Codec, folder: Path) -> Table:
    length = 400 if codec.tokenizer.kind == "characters" else 100
    rows = [
        [str(t), *continuations(applied, codec, [""], SamplingConfig(temperature=t, length=length))]
        for t in (0.5, 0.8, 1.0)
    ]
    write_text(
        folder / "samples.txt", "\n".join(f"# temperature {t}\n{text}\n" for t, text in rows)
    )
    return Table(["temperature", "text"], rows, "Samples")
