"""Learns SentencePiece's subwords from counted words."""

import io
from collections.abc import Mapping

import sentencepiece

from seqjax.base.errors import UserError

_MOST_WORDS = 300_000
_LONGEST_WORD = 500


def learn(counts: Mapping[str, int], size: int | None) -> bytes:
    """A unigram model of at most `size` pieces. Without a size, more text gets more."""
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS]
    letters = len(set("".join(commonest)))
    characters = sum(len(word) * times for word, times in counts.items())
    size = size or letters + min(max(characters // 400, 200), 8000)
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word[:_LONGEST_WORD]}\t{counts[word]}" for word in commonest),
            input_format="tsv",
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.9999,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            num_threads=4,  # Fixed, since the result depends on it.
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(
            f"Could not learn {size:,} subwords from a text of {letters:,} different characters. "
            "Give a --vocab_size above that, or another --tokenizer."
        ) from error
    return model.getvalue()
