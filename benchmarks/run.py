"""Times seqjax beside its peers, and writes the tables of docs/benchmarks.md."""

import argparse
import importlib.metadata
import platform
import re
import subprocess
import sys
from pathlib import Path

import growth
import jobs
import loky
import steps
import waits
from timing import HERE, Bench

SECTIONS = {"steps": steps, "jobs": jobs, "waits": waits, "growth": growth}
PAGE = HERE.parent / "docs/benchmarks.md"
LIBRARIES = "jax", "flax", "torch", "keras", "tensorflow-cpu", "scikit-learn", "gensim"


def peers_python() -> Path:
    """The peers get an environment of their own, with the same JAX."""
    folder = HERE.parent / ".venv-peers"
    if not (folder / "ready").exists():
        # gensim has no build for a newer Python.
        subprocess.run(["python3.13", "-m", "venv", folder], check=True)
        wanted = f"jax=={importlib.metadata.version('jax')}", "-r", HERE / "peers/requirements.txt"
        subprocess.run([folder / "bin/pip", "install", "-q", *wanted], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def machine(bench: Bench, with_peers: bool) -> str:
    about = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = (re.findall(r"model name\s*: (.*)", about) or [platform.machine()])[0]
    names = LIBRARIES if with_peers else LIBRARIES[:1]
    asking = f"from importlib.metadata import *; print(*(version(n) for n in {names}))"
    found = subprocess.check_output([bench.python, "-c", asking], text=True).split()
    versions = ", ".join(f"{name} {number}" for name, number in zip(names, found, strict=True))
    python = f"Python {platform.python_version()}"
    return f"On {loky.cpu_count()} cores of {processor}; {python}, {versions}."


def write(page: Path, name: str, lines: list[str]) -> None:
    """Replaces what lies between a section's two marks, or adds the section."""
    before, _, rest = (page.read_text() if page.exists() else "").partition(f"<!-- {name} -->\n")
    after = rest.partition(f"<!-- end of {name} -->\n")[2]
    body = "\n".join(lines).strip()
    page.write_text(f"{before}<!-- {name} -->\n{body}\n\n<!-- end of {name} -->\n{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the data sets, for the jobs")
    parser.add_argument("--quick", action="store_true", help="a few rows of each table")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--turns", type=int, default=1, help="of each contender; a step has 3")
    parser.add_argument("--python", type=Path, help="a Python that already has the peers")
    parser.add_argument("--out", type=Path, help="another page; --quick has benchmarks-quick.md")
    options = parser.parse_args()
    page = options.out or (PAGE.with_stem("benchmarks-quick") if options.quick else PAGE)
    bench = Bench(options.python or peers_python(), options.data, options.quick, options.turns)
    for name in options.only:
        if name == "jobs" and not bench.data:
            print("The jobs are left out: they need --data.", file=sys.stderr)
            continue
        lines = []
        for line in SECTIONS[name].measure(bench):
            print(line, flush=True)
            lines.append(line)
        write(page, name, [*lines, machine(bench, SECTIONS[name] in (steps, jobs))])
    print(f"Wrote {page}", file=sys.stderr)


if __name__ == "__main__":
    main()
