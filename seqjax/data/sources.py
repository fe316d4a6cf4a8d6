"""From the value of --data to a file: a path, or a named data set that is downloaded once."""

import dataclasses
from pathlib import Path

from seqjax.errors import UserError, listing, suggestion
from seqjax.files import cache_folder
from seqjax.terminal import note


@dataclasses.dataclass(frozen=True)
class Named:
    file: str
    # The column that people forecast in it, used when --target is not given.
    target: str
    url: str = ""
    sha256: str = ""


NAMED = {
    "beijing": Named("beijing.csv.xz", "TEMP"),
    "jena": Named(
        "jena_climate_2009_2016.csv.zip",
        "T (degC)",
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/jena_climate_2009_2016.csv.zip",
        "63d757501e92284a7de7cdbef0337f03b24e13ead7ac2b5b8c86a18d8e38ba5b",
    ),
    "etth1": Named(
        "ETTh1.csv",
        "OT",
        "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/"
        "1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv",
        "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066",
    ),
}


def named_set(data: str) -> Named | None:
    """The data set that `data` names. A file of that name comes first."""
    return None if Path(data).is_file() else NAMED.get(data)


def locate(data: str) -> Path:
    if named := named_set(data):
        return (
            _download(data, named) if named.url else Path(__file__).parent / "embedded" / named.file
        )
    path = Path(data).expanduser()
    if path.is_dir():
        raise UserError(f"--data={data} is a folder. Give a file.")
    if not path.is_file():
        near = suggestion(path.name, [*NAMED, *(file.name for file in path.parent.glob("*"))])
        raise UserError(f"There is no file {data}.{near} Named data sets: {listing(NAMED)}.")
    return path


def _download(name: str, named: Named) -> Path:
    import pooch

    path = cache_folder() / "data" / named.file
    if not path.exists():
        note(f"Downloading {name} from {named.url}")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(named.url, f"sha256:{named.sha256}", path.name, path.parent)
    except OSError as error:
        raise UserError(
            f"Could not download {name}. Fetch {named.url} some other way, and save it as {path}"
        ) from error
    except ValueError as error:
        raise UserError(f"The download of {name} has the wrong checksum. Try again.") from error
    return path
