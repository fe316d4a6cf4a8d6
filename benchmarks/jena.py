"""Times the textbook Jena experiment, or a grid of it, beside Keras.

seqjax is timed as a whole command with an empty compilation cache: start-up, reading, baselines
and report included. Keras is timed on training and testing alone.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import environment

HERE = Path(__file__).parent
RECIPE = HERE.parent / "experiments/forecast/jena_textbook.flags"
ONE, GRID = ("lstm", "0.001", "1"), ("rnn,gru,lstm", "0.001,0.003", "3")


def own(data: str, grid: bool) -> dict[str, float]:
    cells, rates, seeds = GRID
    ablation = [
        "ablate",
        "forecast",
        f"--vary=model={cells}",
        f"--vary=learning_rate={rates}",
        f"--seeds={seeds}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "seqjax", *(ablation if grid else ["forecast"])]
        command += [f"--flagfile={RECIPE}", f"--data={data}", f"--out={folder}/run"]
        start = time.perf_counter()
        subprocess.run(
            command,
            env=environment(False) | {"SEQJAX_CACHE": folder},
            capture_output=True,
            check=True,
        )
        seconds = time.perf_counter() - start
        errors = [
            json.loads(file.read_text())["test"]["mae"]
            for file in Path(folder).rglob("metrics.json")
        ]
    return {"seconds": seconds, "mae": statistics.mean(errors)}


def keras(python: str, backend: str, data: str, grid: bool) -> dict[str, float]:
    command = [python, HERE / "peer_jena.py", data, *(GRID if grid else ONE)]
    env = environment(True) | {"KERAS_BACKEND": backend}
    return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the hourly Jena file")
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--backends", default="tensorflow,jax")
    parser.add_argument("--grid", action="store_true", help="3 cells x 2 learning rates x 3 seeds")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    results: dict[str, list[dict[str, float]]] = {}
    for _ in range(options.turns):
        results.setdefault("seqjax", []).append(own(options.data, options.grid))
        for backend in options.backends.split(","):
            turn = keras(options.python, backend, options.data, options.grid)
            results.setdefault(f"Keras on {backend}", []).append(turn)
    seconds = {
        name: statistics.median(turn["seconds"] for turn in turns)
        for name, turns in results.items()
    }
    print("| | seconds | ratio | test MAE |\n|---|--:|--:|--:|")
    for name, turns in results.items():
        ratio = seconds[name] / seconds["seqjax"]
        print(f"| {name} | {seconds[name]:.1f} | {ratio:.2f} | {turns[0]['mae']:.3f} |")


if __name__ == "__main__":
    main()
