"""A peer's command line: train FOLDER ARGUMENTS..., or predict FOLDER FILE."""

import json
import sys
from collections.abc import Callable
from pathlib import Path


def obey(train: Callable[..., dict], predict: Callable[[Path, str], None] | None = None) -> None:
    command, folder, *arguments = sys.argv[1:]
    print(json.dumps({"train": train, "predict": predict}[command](Path(folder), *arguments) or {}))
