"""Which of an ablation's runs train together in one program."""

import collections
import itertools
from collections.abc import Sequence

import jax

from seqjax.training.config import RunConfig
from seqjax.training.optimizers import TRACED

WIDEST, MOST = 128, 16
_RATES = ("dropout", "recurrent_dropout", "word_dropout", "embedding_dropout", "label_smoothing")
_MAY_DIFFER = ("seed", "out", "clip_norm", *TRACED, *_RATES)
RULE = f"On this accelerator, up to {MOST} runs of at most {WIDEST} units train in one program."


def is_by_default(configs: Sequence[RunConfig]) -> bool:
    return jax.default_backend() != "cpu" and any(map(_is_small, configs))


def groups_of(configs: Sequence[RunConfig], together: int | None) -> list[tuple[RunConfig, ...]]:
    """Of runs that differ only in their seed, and in numbers that the step traces."""
    alike: dict[str, list[RunConfig]] = collections.defaultdict(list)
    for config in configs:
        others = {name: value for name, value in vars(config).items() if name not in _MAY_DIFFER}
        # A rate of 0 leaves its part out of the program.
        parts = [bool(vars(config).get(name)) for name in ("average", *_RATES)]
        # Only one run at a time can be profiled.
        alike[repr(config if config.profile else (others, parts))].append(config)
    return [
        group
        for runs in alike.values()
        for group in itertools.batched(
            runs, together or (MOST if is_by_default(runs) else 1), strict=False
        )
    ]


def _is_small(config: RunConfig) -> bool:
    """A width that is left to the task is a small one."""
    return (
        hasattr(config, "hidden")
        and not getattr(config, "parameters", 0)
        and (config.hidden or 0) <= WIDEST
    )
