//! Single events in words, and which of them come from the same code.

use crate::explain::causes::paths;
use crate::inspect::SiteView;
use crate::model::{Body, Digest, Event, Fate, FileId};
use crate::record::Describer;
use crate::search::VaryingRanges;
use crate::store::StoredStream;
use serde::Serialize;

/// How many lines of source go on each side of a step's own.
const CONTEXT: u32 = 1;

/// An operation or a mark.
#[derive(Clone, Debug, Serialize)]
pub struct EventView {
    /// Its index among the stream's events.
    pub event: usize,
    pub what: String,
    #[serde(skip)]
    pub is_mark: bool,
    /// What became of it in an example, where it is pending.
    pub fate: Option<Fate>,
    pub tear: Option<String>,
    pub site: Option<SiteView>,
}

impl EventView {
    /// `, at kv.c:22, from kv.c:41`, or nothing.
    pub fn at(&self) -> String {
        self.site.as_ref().and_then(SiteView::trail).map(|trail| format!(", at {trail}")).unwrap_or_default()
    }

    /// What it is, how it tore, and where it came from.
    pub fn in_words(&self) -> String {
        let tear = self.tear.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
        format!("{}{tear}{}", self.what, self.at())
    }
}

impl StoredStream {
    /// Its callers are given as far as they tell it from `others`.
    pub(super) fn step(&self, event: usize, others: &[usize]) -> EventView {
        let is_mark = matches!(self.plan.stream.events[event], Event::Mark(_));
        EventView {
            is_mark,
            event,
            what: self.in_words(event),
            fate: None,
            tear: None,
            site: self.site(event, others, CONTEXT),
        }
    }

    pub(super) fn in_words(&self, event: usize) -> String {
        match &self.plan.stream.events[event] {
            Event::Operation(operation) => operation.purpose.clone(),
            _ => Describer::of(self).describe(event).1,
        }
    }

    /// A file's path just before an event, or if it has none then, the last that it is given.
    pub(super) fn path_at(&self, file: FileId, event: usize) -> String {
        paths(&self.plan.crash_free(event))
            .remove(&file)
            .unwrap_or_else(|| VaryingRanges::new(&self.plan.stream).path(file))
    }

    pub(super) fn is_directory(&self, file: FileId) -> bool {
        matches!(self.plan.stream.base[file.0 as usize].body, Body::Directory(_))
    }

    /// Equal for events that the same code made: by a program's stack, or else by their words without the numbers.
    pub(super) fn shape(&self, event: usize) -> Digest {
        match self.plan.stream.sites.of(event).filter(|_| self.origin.is_program()) {
            Some(site) if site.own_frame().is_some() => Digest::of(&site.frames),
            _ => Digest::of(&self.in_words(event).replace(|c: char| c.is_ascii_digit(), "")),
        }
    }
}
