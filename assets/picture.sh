#!/bin/bash
# Remakes explorer.svg: runs the README's SQLite example in tmux, and takes the screen of its findings.
# It needs tmux, sqlite3 and `make build`.
set -euo pipefail
export LC_ALL=C.UTF-8

readonly columns=100 rows=16
assets=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)

terminal() {
    tmux -u -f /dev/null -S "$scratch/tmux" "$@"
}

wait_for() {
    for _ in $(seq 600); do
        if grep -q "$1" <<<"$(terminal capture-pane -p)"; then return; fi
        sleep 0.2
    done
    echo "the explorer never showed \"$1\"" >&2
    exit 1
}

trap 'terminal kill-server; rm -rf "$scratch"' EXIT
terminal new-session -d -x $columns -y $rows -c "$scratch" "$assets/../target/release/tearline" run --theme dark \
    --name sqlite --setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump' \
    -- sqlite3 db 'insert into t values (1)'
wait_for 'this state'
terminal capture-pane -p -e -N | "$assets/svg.sh" $columns $rows >"$assets/explorer.svg"
