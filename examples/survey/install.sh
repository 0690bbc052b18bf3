#!/bin/sh
# Puts the surveyed programs, at their pinned versions, in a folder of their own, and then runs COMMAND with them.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tearline/survey
export PATH="$tools/bin:$tools/debian/usr/bin:$PATH" NODE_PATH="$tools/node_modules"

conda='fossil=2.27 git=2.56.0 nodejs=24 pip python=3.12 sqlite=3.53.4 subversion=1.14.5
    valkey-server=9.1.0 vim=9.2.0193'
pypi='atomicwrites==1.4.1 boltons==26.2.0 duckdb==2.0.1 lmdb==3.0.0 persist-queue==1.1.0 ZODB==6.4'
npm='atomically@2.1.1 write-file-atomic@8.0.0'
debian='beanstalkd safecat'

# once NAME LIST COMMAND... runs COMMAND with the words of LIST, unless it has done so before.
once() {
    stamp=$tools/$1.installed list=$2
    shift 2
    [ ! -e "$stamp" ] || [ "$(cat "$stamp")" != "$list" ] || return 0
    # shellcheck disable=SC2086
    "$@" $list >&2
    echo "$list" >"$stamp"
}

unpack() (
    mkdir -p "$tools/debian" && cd "$tools/debian" && apt-get download "$@"
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
)

once conda "$conda" micromamba create -y -p "$tools" -c conda-forge --override-channels
once pypi "$pypi" python -m pip install -q
once npm "$npm" npm install --silent --prefix "$tools" --no-package-lock
once debian "$debian" unpack
cargo build -q --release --locked --manifest-path "$here/crates/Cargo.toml" --target-dir "$tools/target"
ln -sf ../target/release/surveyed-crates "$tools/bin"
exec "$@"
