"""A step, an ablation and word2vec beside PyTorch, on this machine's GPU. It makes its own data."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import Case
from timing import HERE, environment, own, timed

STEPS = {
    "step, LSTM": Case("lstm", 64, 100, 128, 128, 0),
    "step, LSTM with recurrent dropout": Case("lstm", 64, 100, 128, 128, 0.25),
    "step, a cell that cuDNN lacks": Case("gru_cho", 64, 100, 128, 128, 0),
    "step, GRU": Case("gru", 64, 100, 128, 128, 0),
}
LINEAR = "mingru", "lru", "rglru", "mlstm", "mamba2", "deltanet"
PLAIN = "--nocalendar --nofrom_last --nochanges --noshortcut --noprofiles --nowindow_scaling "
PLAIN += "--patch=1 --average=0 --long_season=0"


def own_steps(cases: dict[str, Case]) -> np.ndarray:
    command = [sys.executable, HERE / "own_step.py"]
    asked = "".join(f"{json.dumps(case)}\n" * 3 for case in cases.values())
    answers = subprocess.check_output(command, input=asked, text=True, env=environment(False))
    return np.median(np.array(answers.split(), float).reshape(-1, 3), axis=1) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the Python that has PyTorch")
    parser.add_argument("--scale", type=float, default=1, help="of the ablation and the corpus")
    options = parser.parse_args()

    @functools.cache
    def peer(*job: object) -> float:
        command = [options.python, HERE / "peers/accelerator.py", json.dumps(job)]
        return timed(command, environment(True))["seconds"]

    def row(name: str, ours: float, *job: object) -> None:
        print(f"| {name} | {ours:.4g} | {peer(*job):.4g} | {peer(*job) / ours:.2f} |", flush=True)

    print("| job | seqjax, seconds | PyTorch | ratio |\n|---|--:|--:|--:|")
    long = Case("gru", 8, 4096, 256, 256, pooled=True)
    linear = {f"step, {cell}, beside a GRU": long._replace(cell=cell) for cell in LINEAR}
    for (name, case), ours in zip((STEPS | linear).items(), own_steps(STEPS | linear), strict=True):
        row(name, ours, "step", *(long if name in linear else case)[:6])
    with tempfile.TemporaryDirectory() as folder:

        def command(line: str, data: str) -> float:
            return own(Path(folder), *line.split(), f"--data={data}", f"--out={data}.run")[
                "seconds"
            ]

        rng, series, text = np.random.default_rng(0), f"{folder}/series.csv", f"{folder}/text.txt"
        np.savetxt(
            series,
            np.sin(np.arange(40_000) / 4) + rng.normal(0, 0.3, 40_000),
            header="y",
            comments="",
        )
        steps = max(round(400 * options.scale), 1)
        line = (
            "ablate forecast --model=lstm --hidden=32 --lookback=48 --horizon=24 --batch_size=64 "
        )
        line += f"--epochs=5 --steps_per_epoch={steps} --seeds=16 --loss=mse {PLAIN}"
        row("ablation of 16 small models", command(line, series), "ablation", series, 16, 5 * steps)
        words = rng.zipf(1.2, round(5e6 * options.scale)) % 50_000
        Path(text).write_text(" ".join(f"w{word}" for word in words))
        row("word2vec, an epoch", command("word2vec --epochs=1", text), "word2vec", text)


if __name__ == "__main__":
    main()
