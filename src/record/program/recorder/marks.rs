//! Turns what the program prints into marks.

use crate::files::InodeKey;
use crate::model::SiteId;
use bytes::Bytes;
use regex::bytes::Regex;
use std::sync::LazyLock;

/// Programs colour what they print to a terminal.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;:]*m").expect("a valid pattern"));

/// Standard output, or standard error.
pub(super) struct Lines {
    pub key: InodeKey,
    pattern: Option<Regex>,
    unfinished: Vec<u8>,
    /// How many events the stream had when the unfinished line last grew, and where it was printed.
    pub unfinished_at: (usize, Option<SiteId>),
    /// How many writes held more than one mark.
    pub crowded_writes: u64,
}

impl Lines {
    pub fn new(key: InodeKey, pattern: Option<Regex>) -> Self {
        Self { key, pattern, unfinished: Vec::new(), unfinished_at: (0, None), crowded_writes: 0 }
    }

    /// How far into a line the output stops.
    pub fn unfinished_bytes(&self) -> u64 {
        self.unfinished.len() as u64
    }

    /// The marks that one write completes, without their line ends.
    pub fn push(&mut self, written: &[u8]) -> Vec<Bytes> {
        let mut marks = Vec::new();
        for piece in written.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            if self.unfinished.pop_if(|byte| *byte == b'\n').is_some() {
                marks.extend(self.end_line());
            }
        }
        self.crowded_writes += u64::from(marks.len() > 1);
        marks
    }

    /// The mark of a last line that has no end.
    pub fn finish(&mut self) -> Option<Bytes> {
        if self.unfinished.is_empty() { None } else { self.end_line() }
    }

    fn end_line(&mut self) -> Option<Bytes> {
        self.unfinished.pop_if(|byte| *byte == b'\r');
        let line = std::mem::take(&mut self.unfinished);
        let matches = |pattern: &Regex| pattern.is_match(&line) || pattern.is_match(&COLOUR.replace_all(&line, b""));
        self.pattern.as_ref().is_none_or(matches).then(|| line.into())
    }
}
