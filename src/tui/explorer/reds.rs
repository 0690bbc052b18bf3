//! Moves the cursor to the next finding, or the next red state.

use super::Explorer;
use super::cursor::Level;
use crate::inspect::Direction;
use crate::model::Count;
use crate::store::Status;
use anyhow::Context;
use parking_lot::Mutex;
use std::sync::Arc;

/// The findings' examples, worst first, of the stream that was last asked about. The thread that finds them keeps them.
pub type Examples = Arc<Mutex<Option<(Arc<Status>, Vec<Count>)>>>;

impl Explorer {
    pub fn has_red(&self) -> bool {
        self.status().is_some_and(|status| status.entry.totals.red != Count::ZERO)
    }

    pub(super) fn find_finding(&mut self, direction: Direction) {
        if self.select_red().is_none() {
            return;
        }
        let (kept, from) = (self.examples.clone(), (self.level >= Level::States).then(|| self.state.clone()));
        self.jump(move |opened, stop| {
            let known = kept.lock().take().filter(|(status, _)| Arc::ptr_eq(status, &opened.status));
            let examples = match known {
                Some((_, examples)) => examples,
                None => opened.findings(None, stop)?.findings.into_iter().map(|finding| finding.example).collect(),
            };
            let at = examples.iter().position(|example| Some(example) == from.as_ref());
            let next = match direction {
                Direction::Forward => at.and_then(|at| examples.get(at + 1)).or(examples.first()),
                Direction::Backward => at.and_then(|at| examples[..at].last()).or(examples.last()),
            };
            let next = next.cloned().context("no finding");
            *kept.lock() = Some((opened.status.clone(), examples));
            next
        });
    }

    pub(super) fn find_red(&mut self, direction: Direction) {
        let Some(states) = self.select_red() else { return };
        let from = match direction {
            Direction::Forward => &self.state + u32::from(self.level >= Level::States),
            Direction::Backward => &self.state + &states - 1u32,
        };
        self.jump(move |opened, _| opened.nearest_red(&(from % states), direction)?.context("no red state"));
    }

    /// A stream with no red state passes the search on to the next that has one. Gives that stream's count of states.
    fn select_red(&mut self) -> Option<Count> {
        let (shown, own) = (&self.streams.shown, self.streams.at);
        let is_red = |at: &usize| shown[*at].status.entry.totals.red != Count::ZERO;
        let Some(stream) = (own..shown.len()).chain(0..own).find(is_red) else {
            self.say("no red state has been found");
            return None;
        };
        let states = shown[stream].status.entry.totals.states.clone();
        if stream != own {
            self.level = Level::Streams;
            self.select(stream);
        }
        Some(states)
    }
}
