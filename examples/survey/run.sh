#!/bin/sh
# Judges each SUITE of this folder, or all. Red is a result here, so only an error fails.
set -eu
cd "$(dirname "$0")"
target=${CARGO_TARGET_DIR:-../../target}

[ $# -gt 0 ] || set -- files stores servers tools kernels
for suite; do
    "$target/release/tearline" suite "$suite.toml" --store "$target/survey" --no-tui || [ $? != 2 ]
done
