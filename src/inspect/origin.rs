//! Where one event came from.

use super::site::SiteView;
use crate::model::{Count, Fate};
use crate::record::Describer;
use crate::store::StoredStream;
use anyhow::{Result, ensure};

/// Lines of source on each side of the call.
const CONTEXT: u32 = 40;

#[derive(Clone, Debug)]
pub struct EventOrigin {
    pub event: usize,
    pub text: String,
    /// What became of it, if it is pending in the state.
    pub fate: Option<Fate>,
    pub site: Option<SiteView>,
    /// How many events the stream has.
    pub events: usize,
}

impl StoredStream {
    /// With no `event`, that of the state's first missing operation that decides its verdict, or else
    /// the last before the crash. With no `frame`, the innermost of the user's own.
    pub fn origin(&self, state: &Count, event: Option<usize>, frame: Option<usize>) -> Result<EventOrigin> {
        let mask = self.state(state)?.mask;
        let stream = &self.plan.stream;
        let missing = mask.iter().filter(|it| it.fate != Fate::Persisted).min_by_key(|it| !it.decides);
        let event = event.or(missing.map(|it| it.event)).unwrap_or(self.locate(state)?.cut.saturating_sub(1));
        ensure!(event < stream.events.len(), "this stream has no event {event}");
        Ok(EventOrigin {
            event,
            text: Describer::of(self).describe(event).1,
            fate: mask.iter().find(|it| it.event == event).map(|it| it.fate),
            site: stream.sites.of_events.get(&event).and_then(|id| SiteView::new(&stream.sites, *id, frame, CONTEXT)),
            events: stream.events.len(),
        })
    }
}
