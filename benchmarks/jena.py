"""Times the textbook Jena experiment, or a grid of it, beside Keras.

seqjax is timed as a whole command with an empty compilation cache: start-up, reading, baselines
and report included. Keras is timed on training and testing alone.
"""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path

from timing import race_commands, timed

HERE = Path(__file__).parent
RECIPE = HERE.parent / "experiments/forecast/jena_textbook.flags"
ONE, GRID = ("lstm", "0.001", "1"), ("rnn,gru,lstm", "0.001,0.003", "3")


def own(data: str, grid: bool, folder: Path) -> dict[str, float]:
    cells, rates, seeds = GRID
    varied = [f"--vary=model={cells}", f"--vary=learning_rate={rates}", f"--seeds={seeds}"]
    command = [sys.executable, "-m", "seqjax", *["ablate"] * grid, "forecast", *varied * grid]
    command += [f"--flagfile={RECIPE}", f"--data={data}", f"--out={folder}/run"]
    found = timed(command, peer=False, SEQJAX_CACHE=str(folder))
    errors = [json.loads(file.read_text())["test"]["mae"] for file in folder.rglob("metrics.json")]
    return found | {"mae": statistics.mean(errors)}


def keras(python: str, backend: str, data: str, grid: bool, folder: Path) -> dict[str, float]:
    command = [python, HERE / "peer_jena.py", data, *(GRID if grid else ONE)]
    return timed(command, KERAS_BACKEND=backend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the hourly Jena file")
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--backends", default="tensorflow,jax")
    parser.add_argument("--grid", action="store_true", help="3 cells x 2 learning rates x 3 seeds")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    contenders = {"seqjax": partial(own, options.data, options.grid)}
    for backend in options.backends.split(","):
        run = partial(keras, options.python, backend, options.data, options.grid)
        contenders[f"Keras on {backend}"] = run
    race_commands(contenders, options.turns)


if __name__ == "__main__":
    main()
