//! What is done with one fuzzed input. The tests replay findings through the same functions.
//!
//! Each target gets past checksums, so that validation is what is fuzzed, and then uses what was accepted.

mod export;
mod foreign;
mod log;
mod pool;
mod script;

/// Gives whether the input was accepted. A finding is a panic.
pub type Target = fn(&[u8]) -> bool;

pub fn named(name: &str) -> Option<Target> {
    Some(match name {
        "log" => log::log,
        "marks" => log::marks,
        "script" => script::script,
        "export" | "test-export" => export::export,
        "pool" => pool::pool,
        "derivation" => foreign::derivation,
        "go" => foreign::go,
        _ => return None,
    })
}
