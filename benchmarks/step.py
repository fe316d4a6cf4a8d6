"""Times a training step (forward, backward, Adam) beside PyTorch and Keras.

Each contender is a process of its own. They take turns, and the median turn counts.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from timing import Case, environment

HERE = Path(__file__).parent
PEERS = "torch,keras-jax,keras-tensorflow,keras-tensorflow-xla"
SHAPES = [(256, 120, 14, 16), (256, 120, 14, 32), (64, 100, 128, 128)]


def start(python: str, script: str, *arguments: str) -> subprocess.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [python, HERE / script, *arguments], env=environment(bool(arguments)), **pipes
    )


def race(contenders: dict[str, subprocess.Popen], case: Case, turns: int) -> dict[str, float]:
    times: dict[str, list] = {name: [] for name in contenders}
    for _ in range(turns):
        for name, process in contenders.items():
            time.sleep(0.05)  # The last contender's threads spin for a moment before they sleep.
            print(json.dumps(case), file=process.stdin, flush=True)
            times[name].append(json.loads(process.stdout.readline()))
    return {name: statistics.median(values) for name, values in times.items() if values[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--peers", default=PEERS)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    contenders = {"seqjax": start(sys.executable, "own_step.py")}
    contenders |= {
        name: start(options.python, "peer_step.py", name) for name in options.peers.split(",")
    }
    for dropout in (0.0, 0.25):
        print(f"\nRecurrent dropout {dropout}; milliseconds a step.\n")
        print("| cell | batch, steps, features, hidden | seqjax | fastest peer | | ratio |")
        print("|---|---|--:|--:|---|--:|")
        ratios = []
        for shape in SHAPES:
            for cell in ("rnn", "gru", "lstm"):
                times = race(contenders, Case(cell, *shape, dropout), options.turns)
                own, peer = times.pop("seqjax"), min(times, key=times.get)
                ratios.append(times[peer] / own)
                row = f"{cell} | {', '.join(map(str, shape))} | {own:.1f} | {times[peer]:.1f}"
                print(
                    f"| {row} | {peer} | {ratios[-1]:.2f} |",
                    flush=True,
                )
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    for process in contenders.values():
        process.communicate()


if __name__ == "__main__":
    main()
