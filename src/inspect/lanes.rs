//! Events as a picture: a lane for each file, with what a crash lost and where a sync is missing.

use super::states;
use crate::model::{Count, Event, Fate, FileId, Scope};
use crate::record::Describer;
use crate::store::StoredStream;
use anyhow::Result;

#[derive(Clone, Debug, Default)]
pub struct Lanes {
    /// A change of names is in the lane of its directory, whose sync would cover it.
    pub names: Vec<String>,
    /// In order of time.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Column {
    /// The event that it is, or that it comes just before.
    pub event: usize,
    /// None if it crosses all of them.
    pub lane: Option<usize>,
    pub kind: ColumnKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// With its fate and the sign of that, if it was made and did not land.
    Operation {
        verb: String,
        loss: Option<(Fate, &'static str)>,
    },
    Sync,
    Mark,
    MissingSync,
    Crash,
    /// Events are left out here.
    Gap,
}

/// A sync of a file, which belongs just before an event.
pub type MissingSync = (FileId, usize);

impl StoredStream {
    /// The picture of some events, which are in order, as a state's crash leaves them.
    pub fn lanes(&self, state: &Count, events: &[usize], missing: &[MissingSync]) -> Result<Lanes> {
        let segment = self.locate(state)?;
        let digits = self.plan.digits(segment);
        let mask = digits.radices.mask(&(state - &segment.first));
        let crash = self.plan.crash_point(segment, &mask);
        let loss = |event: usize| {
            let pending = &digits.operations[segment.pending.binary_search(&event).ok().filter(|_| event < crash)?];
            Some((pending.fate(&mask), states::sign(pending, &mask))).filter(|(fate, _)| *fate != Fate::Persisted)
        };
        let mut picture = Picture { describer: Describer::of(self), owners: Vec::new(), lanes: Lanes::default() };
        if events.first() == Some(&0) && crash == 0 {
            picture.add(0, None, ColumnKind::Crash);
        }
        for (at, &event) in events.iter().enumerate() {
            if at > 0 && events[at - 1] + 1 < event {
                picture.add(event, None, ColumnKind::Gap);
            }
            for (file, _) in missing.iter().filter(|(_, before)| *before == event) {
                picture.add(event, Some(LaneOwner::File(*file)), ColumnKind::MissingSync);
            }
            let file = self.file_of(event).map(LaneOwner::File);
            match &self.plan.stream.events[event] {
                Event::Operation(operation) => {
                    let verb = operation.purpose.split([' ', ':', ',']).next().unwrap_or_default().into();
                    picture.add(event, file, ColumnKind::Operation { verb, loss: loss(event) });
                }
                Event::Barrier(_) => picture.add(event, file, ColumnKind::Sync),
                Event::Mark(_) => picture.add(event, Some(LaneOwner::Marks), ColumnKind::Mark),
            }
            if event + 1 == crash {
                picture.add(crash, None, ColumnKind::Crash);
            }
        }
        Ok(picture.lanes)
    }

    /// The file or directory in whose lane an event lies.
    pub fn file_of(&self, event: usize) -> Option<FileId> {
        match &self.plan.stream.events[event] {
            Event::Operation(operation) => Some(operation.change.inode()),
            Event::Barrier(barrier) => match barrier.scope {
                Scope::File(file) | Scope::Data(file) | Scope::Range(file, _) => Some(file),
                Scope::Operation(only) | Scope::OperationAndAttributes(only) => self.file_of(only),
                Scope::Failed(file, _) => file,
                Scope::Everything => None,
            },
            Event::Mark(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LaneOwner {
    File(FileId),
    Marks,
}

struct Picture<'a> {
    describer: Describer<'a>,
    owners: Vec<LaneOwner>,
    lanes: Lanes,
}

impl Picture<'_> {
    fn add(&mut self, event: usize, owner: Option<LaneOwner>, kind: ColumnKind) {
        if let Some(new) = owner.filter(|owner| !self.owners.contains(owner)) {
            self.owners.push(new);
            self.lanes.names.push(match new {
                LaneOwner::File(file) => self.describer.label(file, event),
                LaneOwner::Marks => "marks".into(),
            });
        }
        let lane = self.owners.iter().position(|known| Some(*known) == owner);
        self.lanes.columns.push(Column { event, lane, kind });
    }
}
