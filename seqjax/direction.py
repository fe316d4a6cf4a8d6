"""Which way a score is better."""

_HIGHER_IS_BETTER = {"accuracy", "macro_f1", "analogies", "word_pairs", "bleu", "chrf"}


def sign_of(score: str) -> int:
    """A score times its sign is a cost: lower is better."""
    return -1 if score.removeprefix("valid_") in _HIGHER_IS_BETTER else 1
