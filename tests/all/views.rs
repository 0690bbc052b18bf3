//! The explorer's closer looks: their counts, their logic on real recordings, and their screens.

mod counts;
mod looks;
mod screens;

use crate::harness::Project;
use std::sync::Arc;
use tearline::internals::{Store, StoredStream, find};

/// Overwrites part of `f` over three sectors, and then extends it. Nothing is synced.
const TWO_WRITES: &str = "--setup 'yes old | head -c 2000 > f' --dump 'cksum f' -- sh -c '\
    dd if=/dev/zero of=f bs=1200 count=1 seek=100 oflag=seek_bytes conv=notrunc status=none; \
    yes new | dd of=f bs=600 count=1 iflag=fullblock oflag=append conv=notrunc status=none'";

/// Replaces `d/f` without syncing the new file first.
const REPLACE: &str = "--setup 'mkdir d; echo old > d/f; echo same > g' --dump 'cat d/f' \
    -- sh -c 'echo newer > t; mv t d/f; sync'";

/// Runs a judging command that finds red, and opens its stream.
fn judged(project: &Project, line: &str) -> StoredStream {
    let id = project.json(line, 1)["stream"].as_str().expect("an id").to_owned();
    let store = Arc::new(Store::read(&project.path(".tearline")).expect("a store"));
    let status = find(&store, &id).expect("the stream");
    StoredStream::new(store, Arc::new(status)).expect("a recording")
}
