# shellcheck shell=sh
# Each execution has a loopback network to itself.

# shellcheck disable=SC2016
ask() { bash -c 'exec 3<>/dev/tcp/127.0.0.1/11300 && printf "$1quit\r\n" >&3 && cat <&3' ask "$1"; }

start() {
    beanstalkd -l 127.0.0.1 -b . -f 0 -s 4096 >&2 &
    server=$!
    until ask 'list-tubes\r\n' >/dev/null 2>&1; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.02
    done
}

stop() { kill "$server"; }

put() { ask "put 0 0 60 3\r\n$1\r\n" | grep INSERTED; }

bodies() { ask 'peek 1\r\npeek 2\r\npeek 3\r\n'; }
