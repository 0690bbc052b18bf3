#!/bin/sh
# Installs tearline under PREFIX, with its RocksDB, manual pages and completions. The rest goes to `cargo install`.
set -eu

if [ $# -lt 2 ]; then
    echo "usage: $0 PREFIX --path DIR | --git URL [OPTION...]" >&2
    exit 2
fi
prefix=$1
shift
cargo install --locked --root "$prefix" "$@" tearline
tearline=$prefix/bin/tearline

# The binary looks here first. A prebuilt RocksDB finds what it needs beside itself.
if [ -n "${ROCKSDB_LIB_DIR:-}" ]; then
    rm -rf "$prefix/lib/tearline"
    mkdir -p "$prefix/lib/tearline"
    ldd "$tearline" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | while IFS= read -r library; do
        case $library in "$ROCKSDB_LIB_DIR"/*) cp -L "$library" "$prefix/lib/tearline" ;; esac
    done
fi

complete_in() {
    mkdir -p "$prefix/share/${2%/*}"
    "$tearline" completions "$1" >"$prefix/share/$2"
}
complete_in bash bash-completion/completions/tearline
complete_in zsh zsh/site-functions/_tearline
complete_in fish fish/vendor_completions.d/tearline.fish
"$tearline" man "$prefix/share/man/man1"
