"""The folder in which this host works on a run or an ablation."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from seqjax.runs import folder, remote
from seqjax.training import hosts


@contextmanager
def workplace(out: str, name: str) -> Iterator[Path]:
    """Locked, and mirrored if `out` is an address. Without `out`, a new one called after `name`.

    The other hosts do all that the leader does, in a scratch folder. So they need no shared disk,
    and a task need not know about them.
    """
    with ExitStack() as stack:

        def enter() -> Path:
            if hosts.index():
                return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="seqjax-")))
            if remote.is_remote(out):
                stack.enter_context(folder.locked(remote.local_folder(out)))
                stack.enter_context(remote.Mirror(out).kept())
                return remote.local_folder(out)
            path = Path(out).expanduser() if out else folder.new_folder(name)
            stack.enter_context(folder.locked(path))
            return path

        yield hosts.raise_on_all_hosts(enter)
    hosts.exchange(b"")  # None leaves the cluster while the leader is still writing.
