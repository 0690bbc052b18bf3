#!/bin/sh
# Fuzzes each TARGET, or all, for $FUZZ_SECONDS. The corpus and any finding are kept in target/fuzz/TARGET.
set -eu
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- log marks script export test-export pool derivation go
build=${CARGO_TARGET_DIR:-$PWD/target}/release
cargo build --release --locked
RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo build --release --locked --example fuzz --features libfuzzer-sys

# Most inputs become files.
TMPDIR=$(mktemp -d -p /dev/shm)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
for target; do
    # The pool's input is up to eight edits. Zero leaves the length to libFuzzer.
    [ "$target" = pool ] && longest=56 || longest=0
    folder=$PWD/target/fuzz/$target
    python3 fuzz/seeds.py "$target" "$folder/corpus" "$build/tearline"
    TEARLINE_FUZZ=$target nice "$build/examples/fuzz" "$folder/corpus" -artifact_prefix="$folder/" \
        -max_total_time="${FUZZ_SECONDS:-180}" -max_len="$longest" -len_control=0 -timeout=60 -print_final_stats=1
done
