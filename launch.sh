#!/usr/bin/env bash
# Sets up .venv when needed, then runs `seqjax ARGS`. `./launch.sh test` runs the tests.
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")" && pwd)
venv=${SEQJAX_VENV:-$root/.venv}
case $venv in /*) ;; *) venv=$PWD/$venv ;; esac
python=$venv/bin/python

# JAX's build follows --device, or else the machine. 0x1ae0 is Google, and these are its TPUs.
build=""
if nvidia-smi -L >/dev/null 2>&1; then build=gpu; fi
if grep -qsE '^PCI_ID=1AE0:00(27|56|5E|62|63|6F|76)' /sys/bus/pci/devices/*/uevent; then build=tpu; fi
for argument in "$@"; do
    case $argument in --device=gpu | --device=tpu) build=${argument#*=} ;; --device=cpu) build="" ;; esac
done
case " $* " in *" --tpu="*) build="" ;; esac  # That job runs elsewhere.
case "${1:-}" in test) extras="[test${build:+,$build}]" ;; lint) extras="[lint]" ;; *) extras=${build:+[$build]} ;; esac

# A stamp is written only after a whole install, and holds for this place and these requirements.
wanted=$({ echo "$root"; cat "$root/pyproject.toml" "$root/constraints.txt"; } | cksum)
is_stamped() { [ -x "$python" ] && [ "$(cat "$venv/installed$1" 2>/dev/null)" = "$wanted" ]; }

# Some libraries of the extras have no wheels for Pythons after the one in .python-version.
usual=$(cat "$root/.python-version")
find_python() {
    [ -n "${PYTHON:-}" ] && echo "$PYTHON" && return
    for name in "python$usual" python3; do
        "$name" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null &&
            echo "$name" && return
    done
    echo "seqjax needs Python 3.14 or newer. Install it or uv, or set PYTHON to its path." >&2
    return 1
}

install() {
    echo "Setting up $venv; this happens once." >&2
    cd "$root"
    # An environment that someone else made is added to, and never deleted.
    if [ -d "$venv" ] && [ -n "$(ls -A "$venv")" ] && ! [ -e "$venv/installed" -o -e "$venv/installing" ]; then
        [ -x "$python" ] || { echo "$venv is not a Python environment. Move it, or set SEQJAX_VENV." && exit 2; }
        touch "$venv/not-ours"
    fi
    # An install that was cut short may have left half a package, so start again.
    if [ ! -e "$venv/not-ours" ] && { ! is_stamped "" || [ -e "$venv/installing" ]; }; then
        rm -rf "$venv"
        if command -v uv >/dev/null; then
            uv venv --quiet --seed --python "${PYTHON:-$usual}" "$venv"
        else
            base=$(find_python)
            "$base" -m venv "$venv"
        fi
    fi
    touch "$venv/installing"
    if command -v uv >/dev/null; then
        uv pip install --quiet --compile-bytecode --python "$python" -c constraints.txt -e ".$extras"
    else
        "$python" -m pip install --quiet -c constraints.txt -e ".$extras"
    fi
    echo "$wanted" | tee "$venv/installed" >"$venv/installed$extras"
    rm "$venv/installing"
}

if ! is_stamped "$extras" || [ -e "$venv/installing" ]; then (install) >&2; fi

case "${1:-}" in
test)
    cd "$root"
    exec "$python" -m pytest -n 2 "${@:2}"
    ;;
lint)
    cd "$root"
    "$venv/bin/ruff" check
    "$venv/bin/ruff" format --check
    "$venv/bin/mypy"
    exec "$venv/bin/lint-imports"
    ;;
*) exec "$venv/bin/seqjax" "$@" ;;
esac
