//! Starts runs and follows them, one at a time.

use super::Explorer;
use super::mode::{Mode, Prompt};
use crate::app::Session;
use crate::pipeline::{PendingJob, Pipeline, Snapshot};
use crate::store::{self, Store, StoredStream};
use crate::tui::meter::Meter;
use anyhow::Result;
use std::sync::Arc;

impl Explorer {
    /// The run must write to the explorer's store.
    pub fn watch(&mut self, run: Pipeline) {
        (self.run, self.snapshot, self.meter) = (Some(run), Snapshot::default(), Meter::default());
        (self.following, self.is_untouched) = (true, true);
        // They were of the program as it was.
        self.streams.sequels.clear();
        self.follow_run();
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some() || self.starting
    }

    /// Stops the run, and says where the streams of the first run stand.
    pub fn finish(mut self) -> Snapshot {
        self.run.iter().for_each(Pipeline::cancel);
        self.end_run();
        self.outcome.take().unwrap_or_default()
    }

    pub(super) fn start(&mut self, line: String) {
        let grammar = self.grammar.clone();
        self.last_line = line.clone();
        self.launch(move |session| Ok(session.sources(grammar(&line)?)), true);
    }

    pub(super) fn resume(&mut self) {
        let (store, Some(status)) = (self.store.clone(), self.status().cloned()) else { return };
        self.launch(|session| Ok(vec![session.resume(StoredStream::new(store, status)?)?]), false);
    }

    /// Says so if a run is in the way of another.
    pub(super) fn is_in_the_way(&mut self) -> bool {
        if self.is_running() {
            self.say(format!(
                "one run at a time: wait, or stop this one with {}",
                self.preferences.keymap.way("cancel")
            ));
        }
        self.is_running()
    }

    /// A typed line that is refused comes back, to be put right.
    pub(super) fn launch(
        &mut self,
        sources: impl FnOnce(&Session) -> Result<Vec<PendingJob>> + Send + 'static,
        typed: bool,
    ) {
        if self.is_in_the_way() {
            return;
        }
        self.starting = true;
        self.chores.add(
            |session| sources(session).and_then(|sources| session.start(sources)),
            move |this, started| {
                this.starting = false;
                match started {
                    Ok((store, run)) => {
                        this.move_to(store);
                        this.watch(run);
                        // This store may be newer than the one that was listed.
                        this.list();
                    }
                    Err(error) => {
                        this.complain(&error);
                        this.fail_again(format!("{error:#}"));
                        if typed && matches!(this.mode, Mode::Browsing) {
                            this.prompt(Prompt::Start, &this.last_line.clone());
                        }
                    }
                }
            },
        );
    }

    /// Takes the pipeline's latest snapshot. Returns whether there is a run to draw.
    pub(super) fn follow_run(&mut self) -> bool {
        let Some(new) = self.run.as_ref().map(Pipeline::snapshot) else { return false };
        let seen = std::mem::replace(&mut self.snapshot, new.clone());
        if let Some((name, message)) = new.errors.last().filter(|_| new.errors.len() > seen.errors.len()) {
            self.say(format!("{name}: {message}"));
        }
        let mut changed = false;
        for (at, status) in new.streams.iter().enumerate() {
            if seen.streams.get(at).is_none_or(|old| !Arc::ptr_eq(old, status)) {
                self.meter.read(&status.entry);
                self.streams.update(status);
                changed = true;
            }
        }
        if changed {
            let follow = std::mem::take(&mut self.following);
            self.relist(new.streams.first().filter(|_| follow).cloned());
        }
        if new.finished {
            self.end_run();
            self.reload();
            self.open_problem();
        }
        true
    }

    fn end_run(&mut self) {
        let Some(last) = self.run.take().map(Pipeline::finish) else { return };
        for status in &mut self.outcome.get_or_insert_with(|| last.clone()).streams {
            let same =
                last.streams.iter().find(|it| (it.entry.id, &it.entry.name) == (status.entry.id, &status.entry.name));
            same.into_iter().for_each(|same| *status = same.clone());
        }
        self.conclude_again(&last);
    }

    /// After a run of one stream that is red, unless the user has gone elsewhere.
    fn open_problem(&mut self) {
        if self.is_untouched && self.snapshot.streams.len() == 1 && self.has_red() && self.screens.is_empty() {
            self.open_named("findings");
        }
    }

    /// Lists the store that is open. The latest run may have gone further by the time that the list comes, or ended.
    pub(super) fn list(&mut self) {
        let store = self.store.clone();
        self.chores.add(
            move |_| store::list(&store),
            |this, listed| {
                let Ok(listed) = listed.inspect_err(|error| this.complain(error)) else { return };
                this.streams.replace(listed);
                this.snapshot.streams.iter().for_each(|status| this.streams.update(status));
                this.relist(None);
            },
        );
    }

    /// Opens the store anew for reading, which leaves it free for another tearline. During a run none can write.
    pub(super) fn reload(&mut self) {
        if self.is_running() {
            return;
        }
        let read = |session: &mut Session| session.read().and_then(|store| Ok((store::list(&store)?, store)));
        self.chores.add(read, |this, read| {
            let Ok((listed, store)) = read.inspect_err(|error| this.complain(error)) else { return };
            this.move_to(store);
            this.streams.replace(listed);
            this.relist(None);
        });
    }

    fn move_to(&mut self, store: Arc<Store>) {
        self.workers.iter().for_each(|worker| worker.move_to(&store));
        self.store = store;
    }
}
