#!/bin/sh
# Installs the last commit from a git URL and from its package, and has an ordinary user work with each binary.
# A new crate then tests with the library from each.
# Run it through `scripts/setup.sh test`. Arguments go to `cargo install`.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
as_user='env'
[ "$(id -u)" -ne 0 ] || as_user='setpriv --reuid 65534 --regid 65534 --clear-groups'

# expect STATUS ARG... runs the installed binary with a bare environment, and keeps what it prints.
expect() {
    wanted=$1 status=0
    shift
    (cd "$folder" && $as_user env -i PATH="$prefix/bin:/usr/bin:/bin" tearline "$@") >"$work/out" 2>&1 || status=$?
    if [ "$status" -ne "$wanted" ]; then
        cat "$work/out" >&2
        echo "check-install: tearline $* gave status $status, and not $wanted" >&2
        exit 1
    fi
}

try() {
    prefix=$work/$1 folder="$work/a user's $1"
    shift
    # The dependencies are shared with other builds. An earlier tearline there would pass for this one.
    cargo clean -q --release --package tearline
    scripts/install.sh "$prefix" "$@"
    mkdir -m 777 "$folder"
    expect 0 doctor
    expect 1 run --name save --setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > t; mv t f'
    expect 1 explain save
    grep -q sync "$work/out"
    expect 0 run --name save --setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > t; sync t; mv t f; sync .'
    expect 0 gate
    expect 0 pool tiny --backend gpu
    expect 1 pool tiny --fault missing-barrier --backend reference --fail-fast
    echo "check-install: the binary from ${prefix##*/} works"
}

# library SOURCE... makes a crate with the manual's first test and the redb example, with cargo alone.
library() (
    unset ROCKSDB_LIB_DIR
    checkout=$PWD
    cd "$(mktemp -d "$work/crate.XXXXXX")"
    cargo init -q --lib --name user --vcs none
    cargo add -q --dev --no-default-features tearline "$@"
    cargo add -q --dev redb@=4.2.0
    mkdir tests
    cp "$checkout/examples/library/redb.rs" tests
    # shellcheck disable=SC2016
    sed -n '/^```rust/,/^```$/{/^```/!p}' "$checkout/docs/library.md" | sed '1i #[test] fn first() {' >tests/first.rs
    echo '}' >>tests/first.rs
    cargo test -q --release
    cargo add -q --dev redb@=4.1.0
    if cargo test -q --release --test redb >"$work/out" 2>&1 || ! grep -q 'Proved' "$work/out"; then
        cat "$work/out" >&2
        echo "check-install: the library does not explain the bug of redb 4.1.0" >&2
        exit 1
    fi
    echo "check-install: the library from $1 works"
)

git clone -q . "$work/source"
library --git "file://$work/source"
try git --git "file://$work/source" "$@"

# The install from it is the build that `cargo package` would verify.
(cd "$work/source" && cargo package --locked --no-verify --target-dir "$work/packed")
tar -xzf "$work"/packed/package/tearline-*.crate -C "$work"
rm -rf "$work/source"
library --path "$work"/tearline-*
try package --path "$work"/tearline-* "$@"
