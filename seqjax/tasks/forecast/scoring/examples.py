"""What counts as one example of a forecast's score: a block of time, or a series.

Neighbouring windows share most of their errors, so they cannot count one by one.
"""

from typing import NamedTuple

import numpy as np

from seqjax.tasks.forecast.data.dataset import Dataset

# Errors stay alike for longer than a horizon. Few long blocks are safe from that.
_MOST_BLOCKS, _ENOUGH_BLOCKS, _HORIZONS_A_BLOCK = 16, 10, 2


class Examples(NamedTuple):
    kind: str
    size: int
    # The example that each window belongs to.
    of_window: np.ndarray


def examples_of(dataset: Dataset, origins: list[np.ndarray], bounds: np.ndarray) -> list[Examples]:
    """For parts that lie between successive `bounds`. Blocks take in all series, which often move
    together. Where the parts are too short for that, each series is an example."""
    geometry, count = dataset.geometry, len(dataset.names)
    windows = np.diff(bounds, axis=0) - geometry.reach + geometry.rate
    longest = windows.max(axis=1)
    fewest = 1 if dataset.config.folds else 2
    blocks = (longest // (_HORIZONS_A_BLOCK * geometry.reach)).clip(fewest, _MOST_BLOCKS)
    blocks, found = np.minimum(blocks, longest), []
    for part, some in enumerate(origins):
        series = dataset.resident.series[some]
        if blocks.min() < min(_ENOUGH_BLOCKS, count):
            found.append(Examples("series", count, series))
        else:
            passed = some - dataset.starts[series] + geometry.rate - bounds[part, series]
            block = passed * blocks[part] // windows[part, series]
            found.append(Examples("blocks of time", int(blocks[part]), block))
    return found
