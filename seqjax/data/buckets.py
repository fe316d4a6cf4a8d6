"""Batches of sequences of similar length, in a few fixed shapes. Each shape compiles once."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

MOST_SHAPES = 6
_WIDTH_STEP, _ROWS_STEP = 2, 64
_FIRST_WIDTH = 32


def training_groups(
    lengths: np.ndarray, batch_size: int, worth_a_shape: float
) -> list[Int[np.ndarray, "batch example"]]:
    """For each shape, its batches, which -1 fills up.

    Another shape is added if it spares `worth_a_shape` steps of padding. Within a shape the deal
    is random, and the same for every seed, so that the runs of an ablation share their shapes.
    """
    rng = np.random.default_rng(0)
    batches = np.array_split(np.argsort(lengths, kind="stable"), -(-len(lengths) // batch_size))
    widths = np.array([_rounded_up(lengths[batch[-1]], _WIDTH_STEP) for batch in batches])
    ends = _ends_of_shapes(widths, worth_a_shape / batch_size)
    groups = []
    for start, end in zip([0, *ends], ends, strict=False):
        members = rng.permutation(np.concatenate(batches[start:end]))
        dealt = np.full((batch_size, end - start), -1, np.int32)
        dealt.flat[: len(members)] = members
        groups.append(dealt.T)
    return groups


def prediction_groups(
    lengths: np.ndarray, worth_a_shape: float = np.inf
) -> Iterator[tuple[int, np.ndarray]]:
    """Widths, each with the examples that need it. They double from 32, so that other inputs find
    them compiled. One between those is added if it spares `worth_a_shape` steps of padding."""
    order = np.argsort(lengths, kind="stable")
    ordered = np.maximum(lengths[order], 1)
    doubled = 2 ** np.ceil(np.log2(ordered)).astype(int)
    rung = np.maximum(doubled // 8, _WIDTH_STEP)
    fine, doubled = -(-ordered // rung) * rung, np.maximum(doubled, _FIRST_WIDTH)
    for width in np.unique(doubled):
        # With one more example, of the full width, that width is the one to be saved on.
        members, widths = order[doubled == width], np.append(fine[doubled == width], width)
        ends = _ends_of_shapes(widths, worth_a_shape)
        for start, end in zip([0, *ends], ends, strict=False):
            if start < len(members):
                yield int(widths[end - 1]), members[start:end]


def rows_in_use(
    ids: Int[np.ndarray, "batch example time"], size: int
) -> Int[np.ndarray, "batch row"]:
    """The rows of a table that each batch reads. `ids` are changed into places among those.

    Rows 0 and 1 keep their places. `size`, which is no row, fills up a batch's list.
    """
    used = [_distinct(np.append(batch, (0, 1)).astype(np.int32)) for batch in ids]
    rows = np.full((len(ids), _rounded_up(max(map(len, used)), _ROWS_STEP)), size, np.int32)
    places = np.zeros(size, np.int32)
    for batch, some in enumerate(used):
        rows[batch, : len(some)], places[some] = some, np.arange(len(some))
        ids[batch] = places[ids[batch]]
    return rows


def _distinct(ids: np.ndarray) -> np.ndarray:
    # With counts NumPy sorts, which is several times as fast as the hashing it does without.
    return np.unique_counts(ids).values


def _ends_of_shapes(widths: np.ndarray, worth_a_shape: float) -> list[int]:
    """Cuts a rising list of widths, always where that saves the most."""
    ends, places = [len(widths)], np.arange(len(widths))
    while len(ends) < MOST_SHAPES:
        shape = np.searchsorted(ends, places, side="right")
        starts, now = np.array([0, *ends])[shape], widths[np.array(ends) - 1][shape]
        savings = (places + 1 - starts) * (now - widths)
        if savings.max() <= max(worth_a_shape, 0.03 * now.sum()):
            break
        ends = sorted([*ends, int(savings.argmax()) + 1])
    return ends


def _rounded_up(number: int, step: int) -> int:
    return max(-(-int(number) // step), 1) * step
