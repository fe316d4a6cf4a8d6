"""Tokens a second of the language model and the translator, beside the same models in PyTorch."""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from timing import timed

HERE = Path(__file__).parent
TOKENS = {"lm training": 64 * 64, "translate training": 128 * 16}
TOKENS |= {"lm writing 1": 200, "lm writing 64": 64 * 200, "translate writing": 128 * 16}
PRECISIONS = ("float32", "bfloat16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    sides = {"own": sys.executable, "peer": options.python}
    turns: dict[tuple, list] = {}
    for _, precision, side in itertools.product(range(options.turns), PRECISIONS, sides):
        command = [sides[side], HERE / f"{side}_writing.py", precision]
        turns.setdefault((side, precision), []).append(timed(command))
    print(
        "| job | seqjax | in bfloat16 | PyTorch | in bfloat16 | best to best |\n|---|" + "--:|" * 5
    )
    for job, tokens in TOKENS.items():
        every = itertools.product(sides, PRECISIONS)
        rates = [tokens / np.median([turn[job] for turn in turns[key]]) for key in every]
        cells = " | ".join(f"{rate:,.0f}" for rate in rates)
        print(f"| {job} | {cells} | {max(rates[:2]) / max(rates[2:]):.2f} |")


if __name__ == "__main__":
    main()
