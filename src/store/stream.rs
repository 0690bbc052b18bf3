//! One stored stream, with its plan and its verdicts.

use super::Store;
use super::entries::Status;
use crate::judge::Lineage;
use crate::model::{Count, Diagram, Image, Mask, Plan, PreparedSegment, Segment, decimal};
use crate::record::{Origin, Recording};
use anyhow::{Context, Result};
use std::sync::Arc;
use tempfile::TempDir;

pub struct StoredStream {
    pub store: Arc<Store>,
    pub status: Arc<Status>,
    pub plan: Arc<Plan>,
    pub origin: Origin,
    /// Set for the stream of a recovery or a failed call, with the folder of the store that holds only it.
    pub lineage: Option<(Lineage, Arc<TempDir>)>,
}

impl StoredStream {
    pub fn new(store: Arc<Store>, status: Arc<Status>) -> Result<Self> {
        let Recording { stream, origin, .. } = store.recording(status.entry.recording)?;
        Ok(Self { plan: Arc::new(Plan::new(stream, status.entry.model)?), store, status, origin, lineage: None })
    }

    /// Reads a state number as people type it, or `first-red`.
    pub fn parse_state(&self, text: &str) -> Result<Count> {
        if text.trim().eq_ignore_ascii_case("first-red") {
            return self.status.first_red().with_context(|| format!("{} has no red state", self.status.entry.name));
        }
        let state = decimal::parse(text).with_context(|| format!("{text:?} is not a state number or first-red"))?;
        self.locate(&state)?;
        Ok(state)
    }

    /// A state's image, and its marks file.
    pub fn image(&self, state: &Count) -> Result<(Image, Vec<u8>)> {
        let (segment, _, mask) = self.look_up(state)?;
        Ok((
            PreparedSegment::new(self.plan.clone(), segment.index).image(&mask),
            self.plan.stream.marks_file(segment.marks),
        ))
    }

    pub fn locate(&self, state: &Count) -> Result<&Segment> {
        self.plan.locate(state).with_context(|| {
            let state = decimal::grouped(state);
            let last = decimal::grouped(&(&self.plan.states - 1u32));
            format!("state {state} is out of range: {} has states 0 to {last}", self.status.entry.name)
        })
    }

    pub fn diagram(&self, segment: &Segment) -> Result<Diagram> {
        let stored = self.store.diagram(&self.status.outlines[segment.index])?;
        Ok(stored.unwrap_or_else(|| self.plan.blank_diagram(segment)))
    }

    pub fn look_up(&self, state: &Count) -> Result<(&Segment, Diagram, Mask)> {
        let segment = self.locate(state)?;
        let diagram = self.diagram(segment)?;
        let mask = diagram.radices().mask(&(state - &segment.first));
        Ok((segment, diagram, mask))
    }
}
