"""Where a command is to run."""

import re

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, setting


class TpuConfig(Settings):
    title = "Cloud TPU"

    tpu: str = setting("", "The name of a TPU VM that is running.")
    zone: str = setting("", "Its zone.")
    project: str = setting("", "Its project, if that is not gcloud's own.")
    internal_ip: bool = setting(False, "Connect to its internal addresses.")
    tunnel_through_iap: bool = setting(False, "Connect through IAP. It needs gcloud's alpha part.")
    dry_run: bool = setting(False, "Print the gcloud commands, and run none.")

    def check(self) -> None:
        if not re.fullmatch(r"\w[\w.@-]*", self.tpu) or not self.zone:
            raise UserError("Give the TPU first: ./launch.sh --tpu=NAME --zone=ZONE COMMAND ...")
        if self.internal_ip and self.tunnel_through_iap:
            raise UserError("Give --internal_ip or --tunnel_through_iap, not both.")
