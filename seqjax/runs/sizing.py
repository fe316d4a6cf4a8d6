"""--parameters: the width at which a model has a given size."""

import bisect
import dataclasses
import functools
from typing import Any

from seqjax.base.errors import UserError
from seqjax.tasks.task import Problem, Task
from seqjax.training.memory import require_memory
from seqjax.training.weights import count_parameters

_TOLERANCE, _WIDEST = 0.05, 16_384


def prepare_sized(task: Task, config: Any, source: Any) -> Problem:
    """The task's problem, with --hidden in place of --parameters."""
    wanted, step = config.parameters, 1 if "heads" in config.unused() else config.heads
    require_memory(wanted, 0, "--parameters")
    problem = task.code.prepare(config.replaced({"parameters": None, "hidden": step}), source)

    @functools.cache
    def size(hidden: int) -> int:
        sized = dataclasses.replace(problem, config=problem.config.replaced({"hidden": hidden}))
        return count_parameters(task.code.make_model(sized))

    def possible(hidden: int) -> int:
        """The next width that the model takes. A user's may need a multiple of anything."""
        for candidate in range(hidden, hidden + 64 * step, step):
            try:
                size(candidate)
            except ValueError, TypeError, AssertionError:
                continue
            return candidate
        return hidden

    most = step
    while size(possible(most)) <= wanted and 2 * most <= _WIDEST:
        most *= 2
    widths = range(step, most + 1, step)
    above = bisect.bisect(widths, wanted, key=lambda hidden: size(possible(hidden)))
    around = {possible(hidden) for hidden in widths[max(above - 1, 0) : above + 1]}
    hidden = min(sorted(around), key=lambda hidden: abs(size(hidden) - wanted))
    # Other defaults may follow the width, so the size is counted anew.
    final = task.code.prepare(config.replaced({"parameters": None, "hidden": hidden}), source)
    if abs((found := count_parameters(task.code.make_model(final))) - wanted) > _TOLERANCE * wanted:
        raise UserError(
            f"--parameters={wanted}: the nearest that {config.model} comes is {found:,}, with "
            f"--hidden={hidden}. Ask for another size, or change the rest of the model."
        )
    return final
