"""A training step beside PyTorch, Flax and Keras. Each is a process, and they take turns."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from cases import Case
from timing import HERE, Bench, environment, table

PEERS = "torch", "flax-sharded", "flax", "keras-jax", "keras-tensorflow", "keras-tensorflow-xla"
CELLS = "rnn", "gru", "lstm"
USUAL = [(256, 120, 14, 16), (256, 120, 14, 32), (64, 100, 128, 128)]
OTHERS = [(1, 100, 32, 64), (7, 100, 32, 64), (1000, 50, 32, 64), (32, 1000, 8, 32)]
OTHERS += [(64, 60, 20, 48), (48, 60, 100, 200)]
# Each group's shapes, with what else sets them apart.
GROUPS = {
    "Plain": [(shape, {}) for shape in USUAL],
    "Recurrent dropout 0.25": [(shape, {"recurrent_dropout": 0.25}) for shape in USUAL],
    "Masks": [(shape, {"masked": True}) for shape in USUAL],
    "Hidden 512": [((64, 50, 512, 512), {})],
    "Other shapes": [(shape, {}) for shape in OTHERS]
    + [((64, 60, 32, 64), more) for more in ({"layers": 2}, {"bidirectional": True})],
}


def start(command: list, peer: bool) -> subprocess.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment(peer), **pipes)


def race(contenders: dict[str, subprocess.Popen], case: Case, turns: int) -> dict[str, float]:
    times: dict[str, list] = {name: [] for name in contenders}
    for _ in range(turns):
        for name, process in contenders.items():
            time.sleep(0.05)  # The last contender's threads spin for a moment before they sleep.
            print(json.dumps(case), file=process.stdin, flush=True)
            times[name].append(json.loads(process.stdout.readline()))
    return {name: statistics.median(values) for name, values in times.items() if values[0]}


def measure(bench: Bench) -> Iterator[str]:
    contenders = {"seqjax": start([sys.executable, HERE / "own_step.py"], peer=False)}
    for name in PEERS[: 2 if bench.quick else None]:
        contenders[name] = start([bench.python, HERE / "peers/step.py", name], peer=True)

    def rows(shapes: list, ratios: list[float]) -> Iterator[list[str]]:
        for shape, more in shapes:
            named = [f"{k}={v}" for k, v in more.items() if k in ("layers", "bidirectional")]
            row = [", ".join([*map(str, shape), *named])]
            for cell in CELLS:
                times = race(contenders, Case(cell, *shape, **more), max(bench.turns, 3))
                own, peer = times.pop("seqjax"), min(times, key=times.get)
                ratios.append(times[peer] / own)
                row.append(f"**{ratios[-1]:.2f}** ({own:.3g}, {peer} {times[peer]:.3g})")
            yield row

    for title, shapes in list(GROUPS.items())[: 2 if bench.quick else None]:
        ratios: list[float] = []
        yield from table(f"{title} | RNN | GRU | LSTM", rows(shapes, ratios))
        yield f"Geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.\n"
    for process in contenders.values():
        process.communicate()
