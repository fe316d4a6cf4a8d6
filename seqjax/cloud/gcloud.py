"""The three gcloud commands that are used. None of them makes or deletes a cloud resource."""

import json
import shlex
import shutil
import subprocess
import sys

from seqjax.base.errors import UserError
from seqjax.cloud.config import TpuConfig


class Tpu:
    def __init__(self, config: TpuConfig) -> None:
        self.config = config

    def count_workers(self) -> int:
        described = self._run("describe", self.config.tpu, "--format=json", capture=True)
        node = json.loads(described or '{"state": "READY", "networkEndpoints": [{}]}')
        if node["state"] != "READY":
            raise UserError(f"The TPU {self.config.tpu} is {node['state']}. It must be READY.")
        return len(node["networkEndpoints"])

    def ssh(self, worker: str, command: str, capture: bool = False) -> str:
        """gcloud may try a command again, so doing one twice must do no harm."""
        flags = f"--worker={worker}", f"--command={command}"
        return self._run("ssh", self.config.tpu, *flags, capture=capture)

    def send(self, local: str, remote: str, workers: int) -> None:
        """To one at a time, since with --worker=all gcloud needs the key in ssh-agent."""
        for worker in range(workers):
            self._run("scp", local, f"{self.config.tpu}:{remote}", f"--worker={worker}")

    def fetch(self, remote: str, local: str) -> None:
        self._run("scp", f"{self.config.tpu}:{remote}", local, "--worker=0")

    def _run(self, *words: str, capture: bool = False) -> str:
        command = ["gcloud", "compute", "tpus", "tpu-vm", *words, f"--zone={self.config.zone}"]
        command += [f"--project={self.config.project}"] * bool(self.config.project)
        if words[0] != "describe" and self.config.internal_ip:
            command.append("--internal-ip")
        if words[0] != "describe" and self.config.tunnel_through_iap:
            command = ["gcloud", "alpha", *command[1:], "--tunnel-through-iap"]
        if self.config.dry_run:
            print(shlex.join(command))
            return ""
        # By its full path, so that a broken gcloud is an error and no other is tried.
        if not (program := shutil.which("gcloud")):
            raise UserError("--tpu needs gcloud, the Google Cloud CLI. Install it.")
        try:
            output = subprocess.PIPE if capture else sys.stderr
            return subprocess.run(
                [program, *command[1:]], stdout=output, text=True, check=True
            ).stdout
        except subprocess.CalledProcessError as error:
            raise OSError(f"gcloud {words[0]} failed, for the reason above.") from error
