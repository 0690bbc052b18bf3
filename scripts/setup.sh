#!/bin/sh
# Installs what is missing to build, test or lint tearline, then runs COMMAND with RocksDB's location set.
set -eu

say() { echo "setup: $*" >&2; }
has() { command -v "$1" >/dev/null; }

purpose=${1:-}
case $purpose in
build | test | lint) shift ;;
*)
    say "usage: $0 build|test|lint [COMMAND...]"
    exit 2
    ;;
esac
PATH=$PATH:/usr/sbin:/sbin

install_packages() {
    if ! has apt-get || ! has dpkg-query; then
        say "this is not Debian, so nothing is installed; tearline needs libclang, a C++ compiler and a Vulkan" \
            "driver, and its tests need e2fsprogs, qemu-img, gdbmtool, Redis, git, Python, Go, sqlite3," \
            "QEMU, fuse2fs, Nix, nats-server, openssl, liburing, libaio, LevelDB and Mesa's lavapipe"
        return
    fi
    set --
    libraries='libclang-dev libvulkan1 mesa-vulkan-drivers'
    [ "$purpose" != test ] || libraries="$libraries libaio-dev libleveldb-dev liburing-dev"
    for package in $libraries; do
        [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -cx installed)" -gt 0 ] ||
            set -- "$@" "$package"
    done
    has c++ || set -- "$@" g++
    has make || set -- "$@" make
    if [ "$purpose" = test ]; then
        has e2fsck || set -- "$@" e2fsprogs
        has qemu-img || set -- "$@" qemu-utils
        has gdbmtool || set -- "$@" gdbmtool
        has nix || set -- "$@" nix-bin
        has go || set -- "$@" golang-go
        has redis-server || set -- "$@" redis-server
        for tool in debuginfod fuse2fs gdb git openssl python3 sqlite3; do
            has "$tool" || set -- "$@" "$tool"
        done
    fi
    if [ "$purpose" = lint ]; then
        for tool in flake8 mypy shellcheck; do
            has "$tool" || set -- "$@" "$tool"
        done
    fi
    [ $# -gt 0 ] || return 0

    say "installing $*"
    as_root='env'
    if [ "$(id -u)" -ne 0 ]; then
        if ! has sudo; then
            say "there is no sudo; as root, run: apt-get update && apt-get install $*"
            exit 1
        fi
        as_root=sudo
    fi
    $as_root apt-get update >&2 || say "apt-get update failed; trying the lists that are here"
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@" >&2
}

# Installing Debian's package would start a server that is open to the network, so it is only unpacked.
find_nats() {
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tearline/nats
    export PATH="$PATH:$prefix/usr/sbin"
    if has nats-server || ! has apt-get; then
        return
    fi
    say "unpacking Debian's nats-server in $prefix"
    mkdir -p "$prefix/lists/partial"
    (
        cd "$prefix"
        # Package lists of its own need no root.
        set -- -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/lists"
        apt-get download nats-server || { apt-get "$@" update && apt-get "$@" download nats-server; }
        dpkg-deb --extract nats-server_*.deb .
        rm -r nats-server_*.deb lists
    ) >&2
}

# The version is the one that the rocksdb crate bundles, whose headers its bindings are made from.
find_rocksdb() {
    version=11.8.1
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tearline/rocksdb
    library=$prefix/lib/librocksdb.so.$version
    for conda in micromamba mamba conda; do
        if [ ! -e "$library" ] && has "$conda"; then
            say "installing conda-forge's RocksDB $version in $prefix"
            rm -rf "$prefix"
            "$conda" create -y -q -p "$prefix" -c conda-forge --override-channels "rocksdb=$version=*default" >&2 ||
                { rm -rf "$prefix" && say "$conda could not install it"; }
        fi
    done
    if [ -e "$library" ]; then
        export ROCKSDB_LIB_DIR="$prefix/lib"
    else
        say "using the bundled RocksDB, whose first build takes about an hour of CPU time;" \
            "with micromamba, mamba or conda on PATH, a prebuilt one takes seconds"
    fi
}

install_packages
[ "$purpose" != test ] || find_nats
[ -n "${ROCKSDB_LIB_DIR:-}" ] || find_rocksdb
# No test may ask a real server for symbols.
[ "$purpose" != test ] || unset DEBUGINFOD_URLS
exec "$@"
