//! Records and judges a stream again after a fix, and says which findings went.

use super::{Explorer, WorkerRole};
use crate::app::{self, Watcher};
use crate::explain::explanation::{EarlierRun, Line, Tone};
use crate::model::Digest;
use crate::pipeline::Snapshot;
use crate::store::{Status, StoredStream, TypedCommand};
use anyhow::{Context, Result, ensure};
use std::env;
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Again {
    /// The name that is being judged again, with its stream and what that found.
    earlier: Option<(String, Digest, EarlierRun)>,
    /// Of the stream that came of that.
    pub changes: Option<(Digest, Vec<Line>)>,
    watcher: Option<Watcher>,
    /// The watcher has seen a change that no run has been started for.
    is_due: bool,
}

impl Explorer {
    pub fn judge_again_on_change(&mut self, watcher: Option<Watcher>) {
        self.again.watcher = watcher;
    }

    pub(super) fn again(&mut self, status: Arc<Status>) {
        if self.is_in_the_way() {
            return;
        }
        self.starting = true;
        self.again.changes = None;
        let grammar = self.grammar.clone();
        let (name, id) = (status.entry.name.clone(), status.entry.id);
        self.ask_about(
            status,
            WorkerRole::Again,
            |opened, stop| Ok((typed(opened)?, opened.as_earlier_run(stop)?)),
            move |this, answer| {
                this.starting = false;
                let Ok((typed, found)) = answer.inspect_err(|error| this.complain(error)) else { return };
                this.again.earlier = Some((name, id, found));
                this.launch(move |session| Ok(session.sources(grammar(&typed.line)?)), false);
            },
        );
    }

    /// A change makes the run in hand pointless, so that is stopped first.
    pub(super) fn follow_files(&mut self) {
        let Some(watcher) = &mut self.again.watcher else { return };
        self.again.is_due |= watcher.has_changed();
        if !self.again.is_due {
            return;
        }
        let latest = self.streams.all.iter().find(|row| row.latest && row.status.entry.name == watcher.name);
        match (&self.run, latest.map(|row| row.status.clone())) {
            (Some(run), _) => run.cancel(),
            (None, Some(status)) if !self.starting => {
                self.again.is_due = false;
                self.again(status);
            }
            _ => {}
        }
    }

    /// Whether a watched program has changed since it was last recorded.
    pub fn is_behind(&mut self) -> bool {
        let is_due = self.again.is_due || self.starting;
        self.again.watcher.as_mut().is_some_and(|watcher| is_due || watcher.is_behind())
    }

    /// A run was asked for and did not come about, so the earlier result no longer stands for its name.
    pub(super) fn fail_again(&mut self, message: String) {
        let errors = Vec::from_iter(self.again.earlier.iter().map(|(name, ..)| (name.clone(), message.clone())));
        self.conclude_again(&Snapshot { errors, ..Snapshot::default() });
    }

    /// To be called when any run has ended.
    pub(super) fn conclude_again(&mut self, last: &Snapshot) {
        let earlier = self.again.earlier.take();
        if let (Some((name, ..)), Some(outcome)) = (&earlier, &mut self.outcome) {
            outcome.replace(name, last);
        }
        if let Some((name, id, _)) = earlier.as_ref().filter(|_| last.streams.is_empty()) {
            let line =
                Tone::Unjudged.line(format!("? {name} gave no result this time; what is shown is of an earlier run"));
            self.again.changes = Some((*id, vec![line]));
        }
        let name = earlier.as_ref().map(|(name, ..)| name).or(self.again.watcher.as_ref().map(|it| &it.name));
        let Some(status) = last.streams.iter().find(|status| Some(&status.entry.name) == name) else { return };
        let id = status.entry.id;
        self.ask_about(
            status.clone(),
            WorkerRole::Again,
            |opened, stop| {
                let changes = earlier.map(|(.., found)| opened.changes_since(&found, stop)).transpose()?;
                Ok((changes, app::files_behind(opened)?))
            },
            move |this, answer| {
                let Ok((changes, files)) = answer.inspect_err(|error| this.complain(error)) else { return };
                this.again.watcher.iter_mut().for_each(|watcher| watcher.add(files.clone()));
                this.again.changes = changes.map(|lines| (id, lines));
            },
        );
    }
}

fn typed(opened: &StoredStream) -> Result<TypedCommand> {
    let name = &opened.status.entry.name;
    let typed = opened.store.typed(name)?;
    let typed = typed.with_context(|| format!("no command is kept for {name}, so give its own again"))?;
    let is_here = env::current_dir()? == Path::new(&typed.folder);
    ensure!(is_here, "{name} was started from {}, so open the explorer there", typed.folder);
    Ok(typed)
}
