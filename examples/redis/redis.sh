# shellcheck shell=sh
# The socket lies beside the state, in the folder that each execution has to itself.
socket=../redis.sock

ask() { redis-cli -s "$socket" "$@"; }

# Returns once the server has loaded its data, or has given up.
start() {
    redis-server --port 0 --unixsocket "$socket" --save '' --appendonly yes "$@" >&2 &
    server=$!
    until [ "$(ask ping 2>/dev/null)" = PONG ]; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.02
    done
}

# Under everysec the first write starts a sync at once, so one write would prove little.
count() { ask incr key && ask incr key && ask incr key; }

stop() { ask shutdown && wait "$server"; }

repair() { echo y | redis-check-aof --fix appendonlydir/appendonly.aof.manifest; }
