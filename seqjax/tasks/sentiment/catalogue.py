"""Labelled texts from TensorFlow Datasets, by --data=tfds:NAME."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from seqjax.base.errors import UserError
from seqjax.base.terminal import note

PREFIX = "tfds:"


def read_catalogue(name: str, splits: set[str]) -> dict[str, pd.DataFrame]:
    """Those of the set's `splits` that have labels, with texts, numbers and class names."""
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise UserError(
            f"{PREFIX}{name} needs an extra. In the project's folder: pip install -e '.[tfds]'"
        ) from error
    try:
        builder = tfds.builder(name)
        if not builder.is_prepared():
            settings = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=settings, file_format="array_record")
        frames = {
            s: pd.DataFrame(_examples(builder, s)) for s in builder.info.splits if s in splits
        }
    except ImportError as error:
        raise UserError(
            f"Preparing {PREFIX}{name} needs {error.name or 'tensorflow'}, once. Install it."
        ) from error
    except Exception as error:  # Each set's builder has its own kinds.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"Could not read {PREFIX}{name}: {reason[:200]}") from error
    for split, frame in list(frames.items()):
        for column in frame.columns:
            feature = builder.info.features[column]
            if isinstance(feature, tfds.features.ClassLabel):
                frame[column] = frame[column].map(dict(enumerate(feature.names)))
                if frame[column].isna().all() and frames.pop(split, None) is not None:
                    note(f"Note: the {split} split of {name} is not used: its labels are hidden.")
            elif isinstance(frame[column].iloc[0], bytes):
                frame[column] = frame[column].map(bytes.decode)
    return frames


def _examples(builder: Any, split: str) -> Iterator[dict]:
    if getattr(builder.info.file_format, "value", "tfrecord") != "tfrecord":
        yield from builder.as_data_source(split)
        return
    # TFDS would need TensorFlow for these. A record is its length, a checksum, itself and another.
    for path in builder.info.splits[split].filepaths:
        with Path(path).open("rb") as file:
            while head := file.read(12):
                record = file.read(int.from_bytes(head[:8], "little") + 4)[:-4]
                yield builder.info.features.deserialize_example_np(record)
