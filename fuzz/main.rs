//! libFuzzer's entry. `$TEARLINE_FUZZ` names the target. docs/design/fuzzing.md gives the method.

#![no_main]

mod targets;

use std::env;
use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = env::var("TEARLINE_FUZZ").expect("TEARLINE_FUZZ names a target");
    targets::named(&name).expect("a known target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
