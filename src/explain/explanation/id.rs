//! A finding's id. It outlasts a rebuild, moved lines and temporary names, and changes with all else that is known of
//! the finding: a new id only fails a suite, but an old one on a new bug would pass it.

use super::groups::cause;
use crate::explain::causes::{Cause, CauseKind};
use crate::model::{Change, Digest, Event, Operation};
use crate::search::VaryingRanges;
use crate::store::StoredStream;
use std::collections::BTreeSet;

const DIGITS: usize = 8;

/// A word of this many hexadecimal digits is a hash, which may cover the time.
const HASH_DIGITS: usize = 24;

impl StoredStream {
    pub(super) fn id<'a>(&self, causes: impl Iterator<Item = &'a Cause>, names: &VaryingRanges) -> String {
        let (mut stories, mut bits, mut exits) = (Vec::new(), BTreeSet::new(), BTreeSet::<&_>::new());
        for it in causes {
            // Every state on the way through is red, so only the steps themselves can tell of a second bug there.
            let passed = if let CauseKind::CrashFree { operations, .. } = &it.kind { &operations[..] } else { &[] };
            let events = it.culprit().into_iter().chain(it.example.crash_after).chain(passed.iter().copied());
            let story = (format!("{:?}", cause(&it.kind)), Vec::from_iter(events.map(|at| self.essence(at, names))));
            if !stories.contains(&story) {
                stories.push(story);
            }
            bits.extend(it.by_bit.keys().map(|bit| &self.status.entry.profile.bits[*bit].name));
            exits.extend(&it.exits);
        }
        Digest::of(&(stories, bits, exits)).short()[..DIGITS].into()
    }

    /// What an event did, and the text of the lines that it came from. A write with no lines has its offset instead.
    fn essence(&self, event: usize, names: &VaryingRanges) -> Digest {
        let sites = &self.plan.stream.sites;
        let own = sites.of(event).into_iter().flat_map(|site| site.own_lines().into_iter().map(|at| &site.frames[at]));
        let lines: Vec<_> = own.filter_map(|frame| sites.noted_line(frame)).collect();
        match &self.plan.stream.events[event] {
            Event::Operation(operation) if self.origin.is_program() => {
                let offset = if let Change::Write { offset, .. } = operation.change { Some(offset) } else { None };
                let verb = operation.purpose.split(' ').next();
                Digest::of(&(
                    verb,
                    without_hashes(&subject(operation, names)),
                    offset.filter(|_| lines.is_empty()),
                    &lines,
                ))
            }
            Event::Operation(operation) => Digest::of(&operation.purpose),
            _ => Digest::of(&(self.in_words(event).replace(|c: char| c.is_ascii_digit(), ""), lines)),
        }
    }
}

/// A file goes by the last name that it is given, which for a temporary one is that of its target.
fn subject(Operation { change, purpose, .. }: &Operation, names: &VaryingRanges) -> String {
    let file = match change {
        Change::Names { bindings, .. } => bindings.iter().rev().find_map(|binding| binding.target),
        change => Some(change.inode()),
    };
    file.map_or_else(|| purpose.clone(), |file| names.path(file))
}

/// Puts `#` for a hash, and for a folder of `objects` that is named by the start of one, as in git.
fn without_hashes(path: &str) -> String {
    let is_hexadecimal = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let parts: Vec<_> = path.split('/').collect();
    let is_in_objects = |at: usize| at > 0 && parts[at - 1] == "objects" && parts[at].len() == 2;
    let is_hash = |at: usize| is_hexadecimal(parts[at]) && (parts[at].len() >= HASH_DIGITS || is_in_objects(at));
    (0..parts.len()).map(|at| if is_hash(at) { "#" } else { parts[at] }).collect::<Vec<_>>().join("/")
}
