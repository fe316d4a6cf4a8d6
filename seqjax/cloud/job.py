"""Sends a command to every worker of a TPU, follows it, and brings its run folder back."""

import contextlib
import dataclasses
import hashlib
import io
import os
import re
import shlex
import shutil
import tarfile
import tempfile
from pathlib import Path

from seqjax.base.errors import UserError
from seqjax.base.files import digest, read_json, to_json, unpack
from seqjax.base.terminal import note
from seqjax.cloud.gcloud import Tpu

_PROJECT = Path(__file__).parents[2]
_CODE = ("seqjax", "launch.sh", "pyproject.toml", "constraints.txt", ".python-version", "README.md")


@dataclasses.dataclass(frozen=True)
class Job:
    # As a worker is to run them, in the job's folder, less --out.
    arguments: list[str]
    # By their names there: local files and folders, and texts.
    files: dict[str, Path | str]
    out: str

    @property
    def hash(self) -> str:
        return _hashed([self.arguments, [str(file) for file in self.files.values()]])


def run_on(tpu: Tpu, job: Job) -> int:
    """Returns the command's exit status. A job is known by its --out."""
    if not (_PROJECT / "launch.sh").exists():
        raise UserError("--tpu sends the project's code, so run it from a clone: ./launch.sh --tpu")
    out, is_local = job.out or f"runs/tpu-{job.hash}", "://" not in job.out
    home = f"seqjax-jobs/{_hashed(str(Path(out).expanduser().resolve()) if is_local else out)}"
    worker, workers = f"bash {home}/worker.sh", tpu.count_workers()

    def state() -> list[str]:
        said = tpu.ssh("0", f"[ ! -e {home}/command-hash ] || {worker} state", capture=True)
        found = re.search(r"seqjax-state (.*)", said)
        return found[1].split() if found else ["idle", "", "0"]

    now, command, *_ = state()
    if now == "running" and command != job.hash:
        raise UserError(f"Another command is running on the TPU with --out={out}. Give another.")
    with tempfile.TemporaryDirectory() as scratch:
        if now == "idle" or command != job.hash:
            _bundle(job, Path(out).expanduser(), Path(scratch, "job.tar.gz"))
            sent = home.replace("/", "-") + ".tar.gz"
            tpu.send(f"{scratch}/job.tar.gz", sent, workers)
            clear = f"rm -rf {home}/{{inputs,new-code,earlier}} && mkdir -p {home}"
            tpu.ssh("all", f"{clear} && tar -xzf {sent} -C {home} && {worker} install")
            flags = [f"--out={'run' if is_local else out}", "--device=tpu"]
            flags += ["--distributed"] if workers > 1 else []
            tpu.ssh("0", f"touch {home}/leader")
            tpu.ssh("all", f"{worker} start {shlex.join([*job.arguments, *flags])}")
        else:
            note("Attaching to the job that this command started.")
        note("Ctrl-C leaves the job running. The same command attaches to it again.")
        try:
            tpu.ssh("0", f"{worker} follow")
            status = (state() + ["1"])[2]
            if is_local:
                tpu.ssh("0", f"{worker} pack")
                tpu.fetch(f"{home}/run.tar.gz", f"{scratch}/run.tar.gz")
                if not tpu.config.dry_run:
                    _bring_back(Path(scratch), Path(out).expanduser())
            tpu.ssh("0", f"{worker} fetched")
        except OSError as error:
            raise OSError(f"{error} The job goes on: the same command attaches to it.") from error
    return int(status)


def _bundle(job: Job, out: Path, path: Path) -> None:
    files = {f"new-code/{name}": _PROJECT / name for name in _CODE} | job.files
    files |= {"worker.sh": Path(__file__).with_name("worker.sh"), "command-hash": job.hash}
    # With it a new TPU carries on what an old one began.
    files |= {"earlier/run": out} if out.is_dir() else {}
    files["earlier/sent.json"] = to_json(_digests(out))
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive:
        for name, content in files.items():
            if isinstance(content, Path):
                archive.add(content, name, filter=lambda f: None if "__pycache__" in f.name else f)
            else:
                entry = tarfile.TarInfo(name)
                entry.size = len(content.encode())
                archive.addfile(entry, io.BytesIO(content.encode()))


def _bring_back(scratch: Path, out: Path) -> None:
    """Makes here the changes that the job made there, unless those files have changed here too."""
    unpack(scratch / "run.tar.gz", scratch)
    sent, theirs, ours = read_json(scratch / "sent.json"), _digests(scratch / "run"), _digests(out)
    changed = [name for name in sent.keys() | theirs.keys() if sent.get(name) != theirs.get(name)]
    if any(ours.get(name) not in (sent.get(name), theirs.get(name)) for name in changed):
        note(f"{out} has changed since the job began, and is left as it is.")
        beside = tempfile.mkdtemp(prefix=f"{out.name}-from-tpu-", dir=out.parent)
        out, changed = Path(beside), list(theirs)
    # metrics.json marks a run as finished, so it comes last.
    for name in sorted(changed, key=lambda name: (name in theirs, name.endswith("metrics.json"))):
        if name in theirs:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(scratch / "run" / name, out / name)
        else:
            (out / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                os.removedirs((out / name).parent)
    if changed:
        note(f"Brought the run back to {out}")


def _digests(folder: Path) -> dict[str, str]:
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): digest(file) for file in files}


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
