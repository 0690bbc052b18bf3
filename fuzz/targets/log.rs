//! Block logs and marks files.

use std::fs;
use std::sync::Arc;
use tearline::internals::{LogOptions, Recording, read_block_log};
use tearline::model::{Count, CrashModel, Digest, Plan, PreparedSegment, Tear};

/// An image's cost grows with its digits, which a short log can make many.
const MOST_DIGITS: usize = 256;

fn record(log: &[u8], marks: Option<&[u8]>) -> Option<Recording> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = |name, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).map(|()| path).expect("a file")
    };
    let marks = marks.map(|marks| file("marks", marks));
    read_block_log(&file("log", log), &file("base", &[1; 700]), &LogOptions { marks, ..Default::default() }).ok()
}

/// The first byte chooses the tear mode, and the rest is the log.
pub fn log(input: &[u8]) -> bool {
    let Some((choice, log)) = input.split_first() else { return false };
    let Some(recording) = record(log, None) else { return false };
    let tear = [Tear::None, Tear::Half, Tear::Sectors, Tear::Pages][usize::from(choice % 4)];
    let Ok(plan) = Plan::new(recording.stream, CrashModel::new(tear)) else { return false };
    let (plan, mut next) = (Arc::new(plan), Count::ZERO);
    for segment in &plan.segments {
        assert_eq!(segment.first, next, "segments take consecutive numbers");
        next += &segment.states;
        if plan.digits(segment).radices.len() <= MOST_DIGITS {
            let (prepared, offset) = (PreparedSegment::new(plan.clone(), segment.index), &segment.states / 2u32);
            let mask = prepared.radices.mask(&offset);
            assert_eq!(prepared.radices.offset(&mask), offset);
            prepared.image(&mask);
        }
    }
    assert_eq!(next, plan.states);
    true
}

/// The marks of a log of twelve writes. Text gives the same with CRLF, and in UTF-16.
pub fn marks(input: &[u8]) -> bool {
    let fields = |fields: [u64; 4]| fields.map(u64::to_le_bytes).concat();
    let write = [fields([0, 1, 0, 0]), vec![7; 32]].concat();
    let log = [fields([0x6a_7366_7773_6872, 1, 12, 32]), write.repeat(12)].concat();
    let events = |marks: &[u8]| record(&log, Some(marks)).map(|it| Digest::of(&it.stream.events));
    let plain = events(input);
    if let Ok(text) = str::from_utf8(input) {
        let saved = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text).replace('\n', "\r\n"));
        assert_eq!(events(&saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), plain);
    }
    plain.is_some()
}
