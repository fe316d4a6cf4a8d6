#!/usr/bin/env bash
# What a TPU worker does for a job: worker.sh ACTION [ARGUMENTS]. It lies in the job's folder.
# Every action may be done twice.
set -euo pipefail
cd "$(dirname "$0")"
code=$PWD/../code
tools=$PWD/../tools
export PATH=$PATH:$HOME/.local/bin:$tools/bin

is_running() { ! flock --nonblock running.lock true; }

case $1 in
state)
    if is_running; then state=running; elif [ -e status ]; then state=ended; else state=idle; fi
    echo "seqjax-state $state $(cat command-hash) $(cat status 2>/dev/null)"
    ;;
install)
    # Jobs share the code, and a TPU serves one at a time.
    for lock in ../*/running.lock; do
        [ ! -e "$lock" ] || flock --nonblock "$lock" true || {
            echo "Another job is running on this TPU. Wait until it has ended." >&2
            exit 2
        }
    done
    # TPU images may have an older Python than seqjax needs. uv brings its own.
    # It gets a folder of its own, since newer images refuse pip's --user (PEP 668).
    command -v uv >/dev/null || python3 -m pip install --quiet --target "$tools" uv
    mkdir -p "$code"
    rm -rf "$code/seqjax"
    cp -R new-code/. "$code"
    # A run that has not been fetched is newer than the one that came with the job.
    [ -e run ] || cp -R earlier/. .
    "$code/launch.sh" help --device=tpu >/dev/null
    rm -f status started
    ;;
start)
    [ ! -e started ] || exit 0
    touch started
    : >log
    # The job inherits the lock, and holds it until it ends, however it ends.
    exec 9>running.lock
    flock 9
    nohup setsid bash worker.sh run "${@:2}" >log 2>&1 </dev/null &
    ;;
run)
    status=0
    [ ! -e leader ] || export SEQJAX_LEADER=1
    "$code/launch.sh" "${@:2}" || status=$?
    echo "$status" >status
    ;;
follow)
    flock running.lock true &
    tail --lines=+1 --follow --sleep-interval=0.2 --pid=$! log
    ;;
pack)
    mkdir -p run
    tar --create --gzip --file=run.tar.gz run sent.json
    ;;
fetched) rm -rf status run run.tar.gz ;;
esac
