"""From --data to a file or folder: a path, or a named data set that is downloaded once."""

import dataclasses
import os
import sys
import tempfile
import tomllib
from pathlib import Path

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.files import cache_folder, read_json, scratch_folder, unpack
from seqjax.base.settings import spell, split_list
from seqjax.base.terminal import note

STANDARD_INPUT = "-"
_HERE = Path(__file__).parent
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
    parts: dict[str, str] = dataclasses.field(default_factory=dict)


_LISTED = tomllib.loads((_HERE / "named.toml").read_text(encoding="utf-8"))
NAMED = {name: Named(**fields) for name, fields in _LISTED.items()}


def named_set(data: str) -> Named | None:
    """The data set that `data` names. A file of that name comes first, or a set's own folder."""
    if not (named := NAMED.get(data)):
        return None
    is_folder = named.folder or named.parts
    return None if Path(data).is_file() or is_folder and Path(data).is_dir() else named


def locate(data: str, folders: bool = False) -> Path:
    path = Path(data).expanduser()
    if data == STANDARD_INPUT or data.startswith("/dev/") and path.is_fifo():
        # A pipe can be read only once, and a table is read more often.
        copy = Path(tempfile.mkdtemp(dir=scratch_folder()), "the input")
        copy.write_bytes(sys.stdin.buffer.read() if data == STANDARD_INPUT else path.read_bytes())
        return copy
    if named := named_set(data):
        path = _download(data, named) if named.url else _HERE / "embedded" / named.file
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


def inputs_of(run: Path) -> list[str]:
    """The files that a run was trained on, which no result may replace."""
    record = read_json(run / "config.json") if (run / "config.json").is_file() else {}
    return [
        path for name in record.get("hashes", ()) for path in paths_in(record["settings"][name])
    ]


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
            unpack(archive, Path(scratch, "whole"))
            Path(scratch, "whole").rename(folder)
    return folder


def _download(name: str, named: Named) -> Path:
    import pooch

    path = cache_folder() / "data" / named.file
    for file, sha256 in named.parts.items():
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
