"""Stands in for gcloud, uv and a worker's seqjax, by the name in its first argument.

A worker is a folder. Its seqjax is the real one, on the CPU, with the coordinator named.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT, WORKERS = Path(os.environ["STAND_IN"]), 2


def gcloud(words):
    assert words[:3] == ["compute", "tpus", "tpu-vm"]
    with (ROOT / "calls").open("a") as calls:
        print(json.dumps(words[3:]), file=calls)
    flags = dict(word[2:].split("=", 1) for word in words if word.startswith("--"))
    action, *names = [word for word in words[3:] if not word.startswith("--")]
    allowed = {"describe": {"format"}, "ssh": {"worker", "command"}, "scp": {"worker"}}[action]
    assert flags.keys() == allowed | {"zone"}
    if action == "describe":
        print(json.dumps({"state": "READY", "networkEndpoints": [{}] * WORKERS}))
        return
    assert (action, flags["worker"]) != ("scp", "all"), "the key is not in ssh-agent"
    for worker in range(WORKERS) if flags["worker"] == "all" else [flags["worker"]]:
        home = ROOT / f"worker {worker}"
        home.mkdir(exist_ok=True)
        if action == "scp":
            shutil.copy(*(home / name[4:] if name.startswith("pod:") else name for name in names))
        elif flags["command"].endswith("follow") and os.environ.get("DROP"):
            sys.exit(255)
        else:
            env = os.environ | {"HOME": str(home), "WORKER": str(worker)}
            subprocess.run(["bash", "-c", flags["command"]], cwd=home, env=env, check=True)


def uv(words):
    if words[0] == "venv":
        Path(words[-1], "bin").mkdir(parents=True)
        for name in ("python", "seqjax"):
            shutil.copy(sys.argv[1], Path(words[-1], "bin", name))
    else:
        assert words[-1] == ".[tpu]"


def seqjax(words):
    words = [word for word in words if word != "--device=tpu"]
    if "--distributed" in words:
        words.remove("--distributed")
        words += [f"--coordinator=127.0.0.1:{os.environ['PORT']}", f"--hosts={WORKERS}"]
        words += [f"--host={os.environ['WORKER']}"]
    env = {"PYTHONPATH": str(Path(sys.argv[1]).parents[2]), "JAX_NUM_CPU_DEVICES": "1"}
    env |= {"JAX_PLATFORMS": "cpu"}
    os.execve(sys.executable, [sys.executable, "-m", "seqjax", *words], os.environ | env)


globals()[Path(sys.argv[1]).name](sys.argv[2:])
