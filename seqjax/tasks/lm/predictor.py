"""A stored language model, put to work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.terminal import count, note
from seqjax.data.buckets import prediction_groups
from seqjax.data.passages import pieces
from seqjax.data.ragged import Ragged
from seqjax.data.splits import FLATTERING, SEEN, load_seen
from seqjax.layers.decoding import Sampling
from seqjax.tasks.lm.config import LmConfig, SamplingConfig
from seqjax.tasks.lm.data import stream, whole_text
from seqjax.tasks.lm.model import LanguageModel, Prompts, scores_of
from seqjax.tasks.lm.overlap import MOST_SEEN, NOTEWORTHY, share_seen
from seqjax.tasks.task import Input, Network
from seqjax.text.codec import IDS, LINE_END, Codec, with_line_ends
from seqjax.text.vocabulary import UNKNOWN
from seqjax.training import checkpoints
from seqjax.training.inference import Inference, call_size

_PROMPTS_A_CALL = 1, 64, 256
# Padding that takes as long to read as another shape takes to compile.
_WORTH_A_SHAPE = 150_000


def continuations(
    inference: Inference, codec: Codec, prompts: Sequence[str], how: SamplingConfig
) -> list[str]:
    """What is drawn for a prompt depends on the seed and its place in the list."""
    lines = [prompt.split("\n") for prompt in prompts]
    by_line = with_line_ends(codec.encode([line for some in lines for line in some]))
    ends = by_line.offsets[np.cumsum([0, *map(len, lines)])]
    # Each prompt's last line end moves to the front of the next, where it starts a line.
    ids = Ragged(np.roll(by_line.values, 1), np.diff(ends))
    if unknown := int((ids.values == UNKNOWN).sum()):
        note(f"Note: the model does not know {count(unknown, 'token')} of what it is to continue.")
    draws = np.random.default_rng(how.seed).random((len(prompts), how.length), np.float32)
    written = np.empty(draws.shape, np.int32)
    for width, rows in prediction_groups(ids.lengths, _WORTH_A_SHAPE):
        numbers = (
            np.full(len(rows), n, np.float32) for n in (how.temperature, how.top_k, how.top_p)
        )
        batch = Prompts(
            ids[rows].reversed().padded(width)[:, ::-1], draws[rows], Sampling(*numbers)
        )
        written[rows] = inference(batch, call_size(len(rows), *_PROMPTS_A_CALL), "write")
    # Decoded after the prompt's last token, which decides whether a space comes first.
    lasts = ids.values[ids.offsets[1:] - 1]
    return [
        codec.decode([last, *row]).removeprefix(codec.decode([last]))
        for last, row in zip(lasts, written, strict=True)
    ]


class Predictor:
    def __init__(self, config: LmConfig, folder: Path) -> None:
        params = checkpoints.best_weights(folder)
        self.config, self.folder, self.codec = config, folder, Codec.load(folder)
        self.text_columns = config.text
        self.inference = Inference(LanguageModel(config, len(self.codec)), params, config.precision)

    def predict(self, prompts: list[str] | None, **options: Any) -> pd.DataFrame | str:
        """A continuation for each of `prompts`. Or `prompt`, continued, as one text."""
        how = SamplingConfig(**{n: options.pop(n) for n in SamplingConfig.names() if n in options})
        if prompts is None:
            return how.prompt + continuations(self.inference, self.codec, [how.prompt], how)[0]
        if how.prompt:
            raise UserError("Give --prompt or --data, not both.")
        written = continuations(self.inference, self.codec, prompts, how) if prompts else []
        return pd.DataFrame({"prompt": prompts, "continuation": written})

    def evaluate(self, data: Any, *, include_seen: bool = False, **reading: Any) -> dict[str, Any]:
        """A text that the run mostly trained or validated on is refused, unless `include_seen`."""
        given = self.config.replaced({"text": ()} | reading)
        tokens = stream(
            self.codec, whole_text(pieces(data, given.encoding, given.text, self.text_columns))
        )
        if not (tokens > LINE_END).any():
            raise UserError("This text has none of the run's tokens.")
        seen = share_seen(tokens, load_seen(self.folder)) if (self.folder / SEEN).exists() else 0
        if seen > MOST_SEEN and not include_seen:
            raise UserError(FLATTERING)
        if seen > NOTEWORTHY:
            note(f"Note: the run has learned from about {seen:.0%} of this text.")
        return scores_of(self.inference, tokens) | {"unknown": float((tokens == UNKNOWN).mean())}

    def network(self, model: LanguageModel, length: int) -> Network:
        inputs = {"ids": Input((length,), np.int32, f"{IDS} Start with {LINE_END}, a line's end.")}
        outputs = {"logits": "Of the token after each."}
        return Network(lambda ids: [model(ids)], inputs, outputs, self.codec.described())
