"""launch.sh, with a stand-in for uv that builds a stand-in environment."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAKE_UV = """#!/bin/bash
echo "$1" >> "$LOG"
if [ "$1" = venv ]; then mkdir -p "${@: -1}/bin"; install /dev/null "${@: -1}/bin/python"; exit; fi
[ -z "$FAIL" ] || exit 1
printf '#!/bin/sh\\necho "$PWD:$1:$2"' > .venv/bin/seqjax; chmod +x .venv/bin/seqjax
"""


@pytest.fixture
def launch(tmp_path):
    project = tmp_path / "my project"
    project.mkdir()
    for name in ("launch.sh", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, project)
    (tmp_path / "uv").write_text(FAKE_UV)
    (tmp_path / "uv").chmod(0o755)

    def launch(fail=""):
        env = os.environ | {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "LOG": str(tmp_path / "log"),
            "FAIL": fail,
        }
        return subprocess.run(
            [project / "launch.sh", "forecast", "a b"], env=env, capture_output=True, text=True
        )

    return launch


def test_it_installs_once_from_any_folder_and_recovers_from_a_broken_install(launch, tmp_path):
    assert launch(fail="yes").returncode == 1
    assert launch().stdout == launch().stdout == f"{tmp_path}:forecast:a b\n"
    assert (tmp_path / "log").read_text().split() == ["venv", "pip", "venv", "pip"]


def test_a_folder_that_it_did_not_make_is_never_deleted(launch, tmp_path):
    (mine := tmp_path / "my project/.venv/bin").mkdir(parents=True)
    assert launch().returncode == 2
    (mine / "python").touch(0o755)
    assert [launch(fail).returncode for fail in ("yes", "")] == [1, 0]
    assert (tmp_path / "log").read_text().split() == ["pip", "pip"]


@pytest.mark.parametrize(
    ("present", "last_word"),
    [
        ({"python3": 15, "python3.14": 14}, b"python3.14"),
        ({"python3": 15}, b"python3"),
        ({"python3": 13}, b"path."),
    ],
)
def test_the_usual_python_comes_first_and_an_old_one_is_refused(tmp_path, present, last_word):
    for name in ("launch.sh", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    Path("bin").mkdir()
    for tool in ("bash", "cat", "cksum", "dirname", "grep", "readlink", "rm"):
        Path("bin", tool).symlink_to(shutil.which(tool))
    for name, minor in present.items():
        pretend = f"import sys; sys.version_info = (3, {minor}, 0); "
        check = f'exec {shlex.quote(sys.executable)} -c "{pretend}$2"'
        Path("bin", name).write_text(f'#!/bin/sh\n[ "$1" = -c ] && {check}\necho {name}; exit 1')
        Path("bin", name).chmod(0o755)
    ended = subprocess.run("./launch.sh", env={"PATH": str(tmp_path / "bin")}, capture_output=True)
    assert ended.stderr.split()[-1] == last_word
