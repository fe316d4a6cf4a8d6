"""Labelled texts from TensorFlow Datasets, by --data=tfds:NAME."""

import pandas as pd

from seqjax.errors import UserError

PREFIX = "tfds:"


def read_catalogue(name: str, splits: set[str]) -> dict[str, pd.DataFrame]:
    """Those of the set's `splits` that it has, with its texts, numbers and class names."""
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise UserError(f"{PREFIX}{name} needs an extra: pip install 'seqjax[tfds]'") from error
    # Otherwise it asks Google's storage about every set, even one that is already here.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    try:
        builder = tfds.builder(name, file_format="array_record")
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
        sources = {s: builder.as_data_source(s) for s in builder.info.splits if s in splits}
        frames = {s: pd.DataFrame(list(source)) for s, source in sources.items()}
    except ImportError as error:
        raise UserError(
            f"Preparing {PREFIX}{name} needs {error.name or 'tensorflow'}, once. Install it."
        ) from error
    except Exception as error:  # Each set's builder has its own kinds.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"Could not read {PREFIX}{name}: {reason[:200]}") from error
    for frame in frames.values():
        for column in frame.columns:
            feature = builder.info.features[column]
            if isinstance(feature, tfds.features.ClassLabel):
                frame[column] = frame[column].map(dict(enumerate(feature.names)))
            elif isinstance(frame[column].iloc[0], bytes):
                frame[column] = frame[column].map(bytes.decode)
    return frames
