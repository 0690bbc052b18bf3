//! The words and signs that both front ends use. No verdict rests on colour alone.

use crate::model::decimal::amount;
use crate::model::{Colour, Conclusion, Count, Fate};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// A control, one of Unicode's for the direction of text, or a character that XML cannot hold.
fn is_unsafe_to_print(c: char) -> bool {
    let turns = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || turns || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// JSON with the same meaning, in which nothing can steer a terminal. Only its strings can hold such a character.
pub fn printable_json(json: &str) -> String {
    let escaped =
        |c: char| if c != '\n' && is_unsafe_to_print(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escaped).collect()
}

/// Text from a user or a program, with whatever could steer a terminal spelled out.
pub fn printable(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars() {
        match c {
            '\t' => plain.push(' '),
            c if is_unsafe_to_print(c) => plain.extend(c.escape_default()),
            c => plain.push(c),
        }
    }
    plain
}

/// Cuts each long run of hexadecimal digits, such as the name of an object in git.
pub fn short_hashes(text: &str) -> String {
    const SHOWN: usize = 8;
    let shorten = |part: &str| match part.trim_end_matches(|c: char| !c.is_ascii_hexdigit()).len() {
        digits if digits >= 3 * SHOWN => format!("{}...{}", &part[..SHOWN], &part[digits..]),
        _ => part.into(),
    };
    text.split_inclusive(|c: char| !c.is_ascii_hexdigit()).map(shorten).collect()
}

/// `1 state`, `1,024 states`.
pub fn count(number: impl Into<Count>, noun: &str) -> String {
    let number = amount(&number.into());
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn conclusion(conclusion: Conclusion) -> (&'static str, &'static str) {
    match conclusion {
        Conclusion::Green => ("✓", "green"),
        Conclusion::Bounded => ("◇", "bounded"),
        Conclusion::Accepted => ("!", "accepted"),
        Conclusion::Incomplete => ("◐", "incomplete"),
        Conclusion::Red => ("✗", "red"),
    }
}

pub fn colour(colour: Colour) -> (&'static str, &'static str) {
    if colour == Colour::Unjudged { ("?", "unjudged") } else { conclusion(colour.conclusion()) }
}

pub fn fate(fate: Fate) -> (&'static str, &'static str) {
    match fate {
        Fate::Absent => ("·", "absent"),
        Fate::Torn => ("▌", "torn"),
        Fate::Zeros => ("0", "zeros"),
        Fate::Persisted => ("█", "persisted"),
    }
}

/// The sign of a fate, which for a torn write shows the side that landed.
pub fn landing(landed: Fate, lacks_its_start: bool) -> &'static str {
    if landed == Fate::Torn && lacks_its_start { "▐" } else { fate(landed).0 }
}

/// A time as people type it: `90s`, `10m`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_lowercase() };
    let duration = humantime::parse_duration(&text).ok().filter(|time| !time.is_zero() && time.as_secs() < 1 << 32);
    duration.ok_or("expected a time above zero, such as 500ms, 30s or 10m".into())
}

/// One word for a shell, in which nothing can steer a terminal.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let is_bare = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@%+:,./_-".contains(&byte));
    match word.to_str().filter(|text| printable(text) == *text) {
        Some(text) if !text.is_empty() && is_bare(text) => text.into(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}
