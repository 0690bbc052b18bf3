# shellcheck shell=sh
socket=../valkey.sock

ask() { valkey-cli -e -s "$socket" "$@"; }

start() {
    valkey-server --port 0 --unixsocket "$socket" --save '' --appendonly yes --appendfsync always >&2 &
    server=$!
    until [ "$(ask ping 2>/dev/null)" = PONG ]; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.02
    done
}

stop() { ask shutdown && wait "$server"; }

repair() { echo y | valkey-check-aof --fix appendonlydir/appendonly.aof.manifest; }
