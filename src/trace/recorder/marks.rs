//! Turns what the program prints into marks.

use bytes::Bytes;
use regex::bytes::Regex;

pub(super) struct Lines {
    pattern: Option<Regex>,
    unfinished: Vec<u8>,
    /// How many writes held more than one mark.
    pub crowded_writes: u64,
    matched: bool,
}

impl Lines {
    pub fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, unfinished: Vec::new(), crowded_writes: 0, matched: false }
    }

    /// Whether there is a pattern, and no line has matched it.
    pub fn match_nothing(&self) -> bool {
        self.pattern.is_some() && !self.matched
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
                self.unfinished.pop_if(|byte| *byte == b'\r');
                let line = std::mem::take(&mut self.unfinished);
                if self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&line)) {
                    marks.push(line.into());
                }
            }
        }
        self.crowded_writes += u64::from(marks.len() > 1);
        self.matched |= !marks.is_empty();
        marks
    }
}
