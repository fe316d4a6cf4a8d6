"""A training step of the newer cells, beside their public PyTorch code. They take turns."""

import argparse
import sys

from cases import Case
from steps import race, start
from timing import HERE, table

CELLS = "slstm", "mingru", "lru", "rglru", "mlstm", "mamba2", "deltanet"
SHAPES = (32, 128, 256, 256), (8, 2048, 256, 256)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="the Python that has the peers")
    parser.add_argument("--cells", nargs="+", default=CELLS)
    options = parser.parse_args()
    contenders = {
        "seqjax": start([sys.executable, HERE / "own_step.py"], peer=False),
        "peer": start([options.python, HERE / "peers/cells.py"], peer=True),
    }

    def entry(case: Case) -> str:
        own, peer = race(contenders, case, turns=3).values()
        return f"**{peer / own:.2f}** ({own:.0f}, {peer:.0f})"

    rows = ([c, *(entry(Case(c, *shape, pooled=True)) for shape in SHAPES)] for c in options.cells)
    for line in table("cell | 32 x 128 steps | 8 x 2,048 steps", rows):
        print(line, flush=True)
    for process in contenders.values():
        process.communicate()


if __name__ == "__main__":
    main()
