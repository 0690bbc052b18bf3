//! How far two streams are alike.

use crate::model::{Body, Change, Count, Data, Digest, Event, FileId, Image, Plan};
use std::collections::BTreeMap;

pub struct Difference {
    /// The files that can be reached at the start are the same.
    pub same_start: bool,
    /// How many events are the same from the start.
    pub same_events: usize,
    /// How many are the same but for bytes and names. Salts, times and temporary names differ from run to run.
    pub like_events: usize,
    /// The segments that have one identity, and their states.
    pub segments: usize,
    pub states: Count,
}

impl Difference {
    pub fn new(a: &Plan, b: &Plan) -> Self {
        let events = || a.stream.events.iter().zip(&b.stream.events);
        let segments = a.segments.iter().zip(&b.segments).take_while(|(a, b)| a.identity == b.identity);
        Self {
            same_start: start(a) == start(b),
            same_events: events().take_while(|(a, b)| same_event(a, b)).count(),
            like_events: events().take_while(|(a, b)| like_event(a, b)).count(),
            segments: segments.clone().count(),
            states: segments.map(|(segment, _)| &segment.states).sum(),
        }
    }

    /// The first offset in their file at which two writes to one place differ.
    pub fn first_byte(a: &Event, b: &Event) -> Option<u64> {
        let ((_, offset), a) = written(a).filter(|_| like_event(a, b))?;
        let (_, b) = written(b)?;
        let byte = |data: &Data, at: u64| if let Data::Bytes(bytes) = data { bytes[at as usize] } else { 0 };
        let length = if let (Data::Zeros(_), Data::Zeros(_)) = (a, b) { 0 } else { a.length() };
        (0..length).find(|at| byte(a, *at) != byte(b, *at)).map(|at| offset + at)
    }
}

/// An operation's purpose is no part of it.
pub fn same_event(a: &Event, b: &Event) -> bool {
    match (a, b) {
        (Event::Operation(a), Event::Operation(b)) => Digest::of(&a.change) == Digest::of(&b.change),
        _ => Digest::of(a) == Digest::of(b),
    }
}

fn like_event(a: &Event, b: &Event) -> bool {
    match (written(a).zip(written(b)), bound(a).zip(bound(b))) {
        (Some(((here, a), (there, b))), _) => here == there && a.length() == b.length(),
        (_, Some((a, b))) => a == b,
        _ => same_event(a, b),
    }
}

fn bound(event: &Event) -> Option<Vec<(FileId, Option<FileId>)>> {
    let Event::Operation(operation) = event else { return None };
    let Change::Names { bindings, .. } = &operation.change else { return None };
    Some(bindings.iter().map(|binding| (binding.directory, binding.target)).collect())
}

fn written(event: &Event) -> Option<((FileId, u64), &Data)> {
    let Event::Operation(operation) = event else { return None };
    let Change::Write { file, offset, data, .. } = &operation.change else { return None };
    Some(((*file, *offset), data))
}

/// A base also holds, unnamed, the inodes that its stream goes on to create. Those are left out.
fn start(plan: &Plan) -> Digest {
    let image = plan.crash_free(0);
    Digest::of(&paths(&image).into_keys().map(|file| (file, image.inode(file).undated())).collect::<Vec<_>>())
}

/// A path for each inode that an image's root leads to. The root's is `.`.
pub fn paths(image: &Image) -> BTreeMap<FileId, String> {
    let mut paths = BTreeMap::from([(FileId::ROOT, ".".into())]);
    let mut waiting = vec![(FileId::ROOT, String::new())];
    while let Some((directory, prefix)) = waiting.pop() {
        for (name, file) in image.entries(directory) {
            paths.entry(*file).or_insert_with(|| {
                let path = format!("{prefix}{}", String::from_utf8_lossy(name));
                if let Body::Directory(_) = image.inode(*file).body {
                    waiting.push((*file, format!("{path}/")));
                }
                path
            });
        }
    }
    paths
}
