#!/bin/bash
# Runs cargo-mutants on the crash model, the class engine and the search over classes.
# Arguments go to cargo-mutants: `--file plan.rs` takes one file, and `--iterate` only what the last run left.
#
# Rebuilding all of tearline for each mutant would take days, so this lays out a small crate that has only that
# code and the tests that need nothing else. docs/design/testing.md has the method and the counts.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
crate=${MUTANTS_DIR:-$root/target/mutants}
if ! cargo mutants --version >/dev/null; then
    echo "mutants.sh needs cargo-mutants: cargo install --locked cargo-mutants" >&2
    exit 2
fi

rm -rf "$crate/src"
mkdir -p "$crate"/.cargo "$crate"/src/{judge,pipeline,tests/classes}
cd "$crate"
cp -r "$root/src/model" src/
cp -r "$root/src/judge/classes" src/judge/
cp "$root/src/pipeline/frontier.rs" src/pipeline/
cp -r "$root"/tests/all/model{,.rs} src/tests/
cp "$root"/tests/all/classes/{answers,dice,engine,search}.rs src/tests/classes/
cp "$root/Cargo.lock" .
sed -i 's/, clap::ValueEnum//' src/model/crash_model.rs

{
    printf '[package]\nname = "tearline"\nedition = "2024"\n[workspace]\n[dependencies]\n'
    sed '/^\[build-dependencies/,/^$/d' "$root/Cargo.toml" |
        grep -E '^(bytes|hex|num-bigint|num-integer|postcard|proptest|rustc-hash|serde|sha2|thiserror) = '
    printf '[profile.dev]\ndebug = false\ndebug-assertions = false\noverflow-checks = true\nopt-level = 1\nlto = "off"\n'
    printf '[profile.dev.build-override]\nopt-level = 0\n'
} >Cargo.toml

# The tests are in the library itself, so that a mutant is compiled and linked once.
cat >src/lib.rs <<'RUST'
#![allow(warnings)]
extern crate self as tearline;

pub mod model;
pub mod judge {
    pub mod classes;
}
pub mod pipeline {
    mod frontier;
    pub use frontier::*;
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_first_test_makes_any_failure_end_the_run() {
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(101);
        }));
    }

    mod model;
    mod classes {
        use dice::Dice;
        mod answers;
        mod dice;
        mod engine;
        mod search;
    }
}
RUST

# The tests that take seconds run last. A mutant that allocates or loops without end fails by itself, and
# a limit on CPU time does not depend on what else the machine is doing.
cat >run-tests <<'SH'
#!/bin/sh -e
ulimit -v 2000000
ulimit -t 60
prlimit --cpu=20 "$1" --test-threads=1 --nocapture --skip classes::answers --skip naive_simulator --skip model::pages
"$1" --test-threads=1 --nocapture a_first_test classes::answers naive_simulator model::pages
SH
chmod +x run-tests
printf '[target."cfg(all())"]\nrunner = "./run-tests"\n' >.cargo/config.toml

export CARGO_TARGET_DIR=$crate/target CARGO_INCREMENTAL=1 PROPTEST_MAX_SHRINK_ITERS=0
exec cargo mutants --in-place --no-shuffle --timeout 3600 --cargo-arg=--lib "$@"
