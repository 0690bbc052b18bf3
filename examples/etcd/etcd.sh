# shellcheck shell=sh
# Each execution has a network of its own, so all can use the usual ports.

# Returns once the server leads, or has given up. A short election makes that quick.
start() {
    etcd --data-dir data --heartbeat-interval 2 --election-timeout 10 --logger zap --log-level error >&2 &
    server=$!
    until get > /dev/null 2>&1; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.02
    done
}

# These speak to its JSON gateway, which takes keys and values in base64.
ask() { curl -sSf --noproxy '*' "http://127.0.0.1:2379/v3/kv/$1" -d "$2"; }
get() { ask range '{"key": "aw=="}'; }
put() { ask put "{\"key\": \"aw==\", \"value\": \"$(printf %s "$1" | base64)\"}" > /dev/null && echo "put $1"; }
value() { get | grep -o '"value":"[^"]*"'; }

stop() { kill "$server" && ! wait "$server"; }
