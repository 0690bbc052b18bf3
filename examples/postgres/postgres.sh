#!/bin/sh
# `init` makes a cluster in `data`. Any other argument is a statement for a server in single-user mode.
set -eu
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done

# PostgreSQL refuses to run as root.
as_owner=
if [ "$(id -u)" = 0 ]; then
    as_owner='setpriv --reuid 65534 --regid 65534 --clear-groups'
fi

if [ "$1" = init ]; then
    mkdir data
    [ -z "$as_owner" ] || chown 65534:65534 data
    exec $as_owner initdb --no-sync --no-locale --username owner --wal-segsize 1 data
fi
exec $as_owner postgres --single -D data -c exit_on_error=on -c shared_buffers=1MB postgres <<SQL
$1
SQL
