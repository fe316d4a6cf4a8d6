"""The order in which training sees its examples."""

import numpy as np
from jaxtyping import Int


def shuffled_batches(
    examples: Int[np.ndarray, " example"], batch_size: int, steps: int, seed: int, epoch: int
) -> Int[np.ndarray, "step batch"]:
    """An epoch's batches, a pure function of seed and epoch.

    No example comes twice. -1 pads the last batch of a full pass.
    """
    count = min(len(examples), steps * batch_size)
    batches = np.full(steps * batch_size, -1, np.int32)
    batches[:count] = np.random.default_rng([seed, epoch]).choice(examples, count, replace=False)
    return batches.reshape(steps, batch_size)
