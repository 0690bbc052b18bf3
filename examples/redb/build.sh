#!/bin/sh
# Builds the example once for each version. Cargo allows only one 4.x in a build.
set -eu
cd "$(dirname "$0")"
for version in 4.1.0 4.2.0; do
    cargo update redb --precise "$version"
    cargo build --release --target-dir target
    cp target/release/redb-example "target/redb-$version"
done
