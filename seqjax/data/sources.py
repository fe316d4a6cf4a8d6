"""From --data to a file or folder: a path, or a named data set that is downloaded once."""

import dataclasses
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from seqjax.errors import UserError, listing, suggestion
from seqjax.files import cache_folder
from seqjax.settings import spell, split_list
from seqjax.terminal import note

_EMBEDDED = Path(__file__).parent / "embedded"
_LITTER = ("__macosx", "thumbs.db", "desktop.ini")


@dataclasses.dataclass(frozen=True)
class Named:
    file: str
    # The column that people forecast in it, used when --target is not given.
    target: str = ""
    url: str = ""
    sha256: str = ""
    # For an archive of many files: the folder in it that holds the set.
    folder: str = ""
    # For a set of several files under `url`: each one's name and SHA-256.
    parts: tuple[tuple[str, str], ...] = ()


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
    "imdb": Named(
        "aclImdb_v1.tar.gz",
        url="https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        sha256="c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
        folder="aclImdb",
    ),
    "wisesight": Named(
        "wisesight.zip",
        url="https://raw.githubusercontent.com/PyThaiNLP/wisesight-sentiment/"
        "c1d063649abc3a6870b5fd1aae26cd1c64bdde7b/huggingface/data.zip",
        sha256="d310a74b2360c61cec815ac918bfece0b6f0182e0144c4d7f7379c9b02feb6b0",
        folder="data",
    ),
    "text8": Named(
        "text8.zip",
        url="https://mattmahoney.net/dc/text8.zip",
        sha256="a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232",
    ),
    "shakespeare": Named(
        "shakespeare.txt",
        url="https://raw.githubusercontent.com/karpathy/char-rnn/"
        "6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        sha256="86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
    "multi30k": Named(
        "multi30k",
        url="https://raw.githubusercontent.com/multi30k/dataset/"
        "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/",
        parts=(
            ("train.de.gz", "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6"),
            ("train.en.gz", "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f"),
            ("val.de.gz", "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a"),
            ("val.en.gz", "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28"),
            (
                "test_2016_flickr.de.gz",
                "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
            ),
            (
                "test_2016_flickr.en.gz",
                "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
            ),
        ),
    ),
}


def named_set(data: str) -> Named | None:
    """The data set that `data` names. A file of that name comes first, or a set's own folder."""
    if not (named := NAMED.get(data)):
        return None
    is_folder = named.folder or named.parts
    return None if Path(data).is_file() or is_folder and Path(data).is_dir() else named


def locate(data: str, folders: bool = False) -> Path:
    path = Path(data).expanduser()
    if named := named_set(data):
        path = _download(data, named) if named.url else _EMBEDDED / named.file
        path = _unpacked(path) / named.folder if named.folder else path
    if len(os.fsencode(path.name)) > 255:
        raise UserError(f"There is no file {data[:40]}... To give a text itself, put it in a list.")
    if not data or not path.exists():
        near = suggestion(path.name, [*NAMED, *(file.name for file in path.parent.glob("*"))])
        advice = f"Named data sets: {listing(NAMED)}."
        if not path.suffix and (" " in data or not data.isascii()):
            advice = "To give a text itself, pipe it in, or in Python put it in a list."
        raise UserError(f"There is no file {data}.{near} {advice}")
    if path.is_dir() and not folders:
        raise UserError(f"--data={data} is a folder. Give a file.")
    return path


def paths_in(data: str) -> list[str]:
    """The one path that `data` is, or the several that it has between commas."""
    is_one = "," not in data or os.access(Path(data).expanduser(), os.F_OK)
    return [data] if is_one else split_list(data)


def absolute(data: str) -> str:
    """`data` as it can be used from any folder."""
    paths = [Path(path).expanduser() for path in paths_in(data)]
    if not data or named_set(data) or not all(path.exists() for path in paths):
        return data
    return spell([path.absolute() for path in paths]) if paths[1:] else str(paths[0].absolute())


def files_in(folder: Path) -> list[Path]:
    """The files in and under a folder, by name, less what operating systems leave there."""
    return [
        file
        for entry in visible(folder)
        for file in (files_in(entry) if entry.is_dir() else [entry])
    ]


def visible(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _LITTER]


def _unpacked(archive: Path) -> Path:
    """Renamed into place when whole, so that a kill leaves no half of a data set."""
    folder = archive.with_name(f"{archive.name}.unpacked")
    if not folder.exists():
        note(f"Unpacking {archive.name}")
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            safely: Any = {} if archive.suffix == ".zip" else {"filter": "data"}
            shutil.unpack_archive(archive, Path(scratch, "whole"), **safely)
            Path(scratch, "whole").rename(folder)
    return folder


def _download(name: str, named: Named) -> Path:
    import pooch

    path = cache_folder() / "data" / named.file
    for file, sha256 in named.parts:
        _download(name, Named(f"{named.file}/{file}", url=named.url + file, sha256=sha256))
    if named.parts:
        return path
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
