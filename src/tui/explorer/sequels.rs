//! Goes down into the stream of a recovery or a failed call, and up again. Such a stream is in a store of its own.

use super::{Explorer, Level, WorkerRole};
use crate::app;
use crate::judge::command::SequelStep;
use crate::store::{Status, StoredStream};
use crate::tui::UserAction;
use std::sync::Arc;

impl Explorer {
    /// The stream of this status, if it is one that was gone down into.
    pub(super) fn sequel(&self, status: &Status) -> Option<Arc<StoredStream>> {
        let is_it = |(own, _): &&(Arc<StoredStream>, _)| own.status.entry.name == status.entry.name;
        self.streams.sequels.iter().find(is_it).map(|(own, _)| own.clone())
    }

    pub(super) fn descend(&mut self, step: SequelStep) {
        let Some(from) = self.status().cloned() else { return };
        self.say(format!("recording and judging {}/{step}", from.entry.name));
        self.ask(
            WorkerRole::ScreenJudge,
            move |opened, stop| app::open_sequel(opened, &step, stop),
            move |this, opened| {
                this.notice = None;
                let Ok(opened) = opened.inspect_err(|error| this.complain(error)) else { return };
                let status = opened.status.clone();
                this.streams.sequels.retain(|(own, _)| own.status.entry.name != status.entry.name);
                this.streams.sequels.push((Arc::new(opened), from));
                this.show_findings_of(status);
            },
        );
    }

    /// Takes the actions that mean something else in such a stream. Returns whether this was one.
    pub(super) fn act_in_sequel(&mut self, action: UserAction) -> bool {
        let name = self.status().map(|status| &status.entry.name);
        let Some((_, from)) = self.streams.sequels.iter().find(|(own, _)| Some(&own.status.entry.name) == name) else {
            return false;
        };
        let is_at_top =
            self.screens.len() == 1 && self.screen_name() == Some("findings") && self.level == Level::Streams;
        match action {
            UserAction::Back | UserAction::Left if is_at_top => self.show_findings_of(from.clone()),
            UserAction::Again
            | UserAction::Resume
            | UserAction::Runs
            | UserAction::Bookmark
            | UserAction::Export
            | UserAction::Open("compare") => {
                self.say(format!("this stream is not stored; go back to {}", from.entry.name))
            }
            _ => return false,
        }
        true
    }

    fn show_findings_of(&mut self, status: Arc<Status>) {
        self.filters[0].clear();
        self.relist(Some(status));
        self.open_named("findings");
    }
}
