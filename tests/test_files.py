import io
import tarfile
from pathlib import Path

from seqjax.base.files import unpack


def test_an_archive_unpacks_only_inside_its_folder(monkeypatch):
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        for name in ("set/a.txt", "../outside.txt"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    monkeypatch.setattr(tarfile, "data_filter", lambda entry, _: entry)
    unpack(Path("a.tar.gz"), Path("folder"))
    assert [path.as_posix() for path in Path().rglob("*.txt")] == ["folder/set/a.txt"]
