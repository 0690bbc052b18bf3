//! Drives the screens of scheduled runs, which cover all else while they are open.

use super::mode::Prompt;
use super::{Explorer, WorkerRole};
use crate::export;
use crate::model::Digest;
use crate::race::{Progress, SearchOptions};
use crate::search::Stop;
use crate::store::{self, BookmarkPlace, Store, StoredRun, StreamAndRun};
use crate::tui::UserAction;
use crate::tui::screens::runs::{OpenRun, RunCheck, RunsScreen, RunsView};
use crate::tui::screens::{self};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::sync::Arc;

/// The lines of source that are read on each side.
const CONTEXT: u32 = 40;

/// What a typed line is for.
#[derive(Clone, Copy)]
pub enum Typed {
    Step,
    Note,
    Export,
}

impl Explorer {
    /// Opens a run's lanes, or else the list of runs.
    pub fn open_runs(&mut self, run: Option<Digest>) {
        self.close_screens(0);
        self.runs = Some(RunsScreen::default());
        let list = |store: Arc<Store>, _: &Stop| store::list_runs(&store);
        self.ask_alone(WorkerRole::Runs, list, move |this, all| {
            let Some(runs) = &mut this.runs else { return };
            let listed = all.as_deref().unwrap_or_default();
            runs.rows.selected = listed.iter().position(|(entry, _)| Some(entry.id) == run).unwrap_or(0);
            runs.rows.set_length(listed.len());
            runs.all = Some(all);
        });
        run.into_iter().for_each(|id| self.open_trail(id, None, RunsView::Lanes));
    }

    /// The lanes of the selected stream's run, if it has one.
    pub(super) fn open_streams_run(&mut self) {
        let stream = self.status().map(|status| status.entry.clone());
        let find =
            move |store: Arc<Store>, _: &Stop| Ok(stream.map(|entry| store.run_under(&entry)).transpose()?.flatten());
        self.ask_alone(WorkerRole::Runs, find, |this, found| match found {
            Ok(entry) => this.open_runs(entry.map(|entry| entry.id)),
            Err(error) => this.complain(&error),
        });
    }

    /// Returns false for an action that does the same here as anywhere.
    pub(super) fn act_on_runs(&mut self, action: UserAction) -> bool {
        use UserAction::{Cancel, Help, Mouse, NextTheme, Palette, Pause, Quit};
        let Some(runs) = self
            .runs
            .as_mut()
            .filter(|_| !matches!(action, Quit | Help | Palette | NextTheme | Mouse | Pause | Cancel))
        else {
            return false;
        };
        match (runs.view, action) {
            _ if runs.act(action) => {}
            (RunsView::List, UserAction::Deeper | UserAction::Right) => {
                runs.selected()
                    .map(|entry| entry.id)
                    .into_iter()
                    .for_each(|id| self.open_trail(id, None, RunsView::Lanes));
            }
            (RunsView::List, UserAction::Back | UserAction::Left) => self.runs = None,
            (RunsView::Lanes, UserAction::Back) | (_, UserAction::Runs) => runs.view = RunsView::List,
            (RunsView::List, _) => {}
            (_, UserAction::Back | UserAction::Left) => runs.view = RunsView::Lanes,
            _ => self.act_on_trail(action),
        }
        self.follow_playhead();
        true
    }

    fn act_on_trail(&mut self, action: UserAction) {
        let Some(runs) = &mut self.runs else { return };
        let view = runs.view;
        let chosen = runs.notes.selected;
        let Some(trail) = runs.open_trail() else { return };
        let (run, mut step) = (trail.run.clone(), trail.playhead());
        if let (RunsView::Bookmarks, Some(BookmarkPlace::Step(marked))) =
            (view, trail.bookmarks.get(chosen).map(|it| &it.place))
        {
            step = *marked;
        }
        match (action, trail.peer.as_ref().map(|peer| peer.entry.id)) {
            (UserAction::Deeper | UserAction::Right, _) if view == RunsView::Bookmarks => {
                trail.go(step);
                runs.view = RunsView::Lanes;
            }
            (UserAction::Deeper | UserAction::Open("source"), _) => runs.view = RunsView::Source,
            (UserAction::NextRed | UserAction::PreviousRed, _) => {
                let steps = &run.run.steps;
                match screens::seek(step, steps.len(), action, |at| !steps[at].preemptions.is_empty()) {
                    Some(found) => trail.go(found),
                    None => self.say("this run has no preemption"),
                }
            }
            (UserAction::Own("side-by-side" | "other-run"), None) => self.say("no other run goes with this one"),
            (UserAction::Own("side-by-side"), _) => {
                trail.go(trail.difference.unwrap_or(step));
                runs.view = RunsView::Sides;
            }
            (UserAction::Own("other-run"), Some(peer)) => {
                self.open_trail(peer, Some(step), if view == RunsView::Sides { view } else { RunsView::Lanes })
            }
            (UserAction::Own("check-from-here"), _) => self.check_from(run, step),
            (UserAction::GoTo, _) => self.prompt(Prompt::Run(Typed::Step), ""),
            (UserAction::Export, _) => self.prompt(Prompt::Run(Typed::Export), ""),
            (UserAction::Bookmark, _) => {
                let note = trail.note_at(step).unwrap_or_default().to_owned();
                trail.go(step);
                self.prompt(Prompt::Run(Typed::Note), &note);
            }
            (UserAction::Bookmarks, _) if trail.bookmarks.is_empty() => {
                self.say(format!("this run has no bookmark; {} adds one", self.preferences.keymap.way("bookmark")));
            }
            (UserAction::Bookmarks, _) => runs.view = RunsView::Bookmarks,
            (UserAction::Remove, _) => self.amend_run(run, "removed the bookmark".into(), move |run| {
                ensure!(run.unbookmark(step)?, "there is no bookmark here");
                Ok(())
            }),
            (UserAction::CopyState, _) => self.copy(step.to_string()),
            (UserAction::CopyCommand, _) => {
                let id = run.entry.id.short();
                let step = step.to_string();
                let words = if view == RunsView::Check {
                    vec!["fork".into(), id, "--at".into(), step]
                } else {
                    vec!["where".into(), id, step]
                };
                self.copy_command(&words);
            }
            _ => {}
        }
    }

    pub(super) fn typed_on_runs(&mut self, purpose: Typed, text: String) {
        let Some(trail) = self.trail() else { return };
        let (run, step) = (trail.run.clone(), trail.playhead());
        match purpose {
            Typed::Step | Typed::Export if text.trim().is_empty() => {}
            Typed::Step => self.ask_alone(
                WorkerRole::Runs,
                move |_, _| run.parse_step(&text),
                |this, step| {
                    match (step, this.trail()) {
                        (Ok(step), trail) => trail.into_iter().for_each(|trail| trail.go(step)),
                        (Err(error), _) => this.complain(&error),
                    }
                    this.follow_playhead();
                },
            ),
            Typed::Note => self.amend_run(run, "bookmarked".into(), move |run| run.bookmark(step, text.trim())),
            Typed::Export => {
                let store = self.store.clone();
                self.amend_run(run, format!("exported to {}, without its inputs", text.trim()), move |run| {
                    let both = StreamAndRun::find(store, &run.entry.id.to_string())?;
                    export::export(both.stream.as_ref(), both.run, None, Path::new(text.trim())).map(drop)
                });
            }
        }
    }

    /// Asks for the source at the playhead, unless it is there. A check ends when its screen is left.
    pub(super) fn follow_playhead(&mut self) {
        if self.runs.as_ref().is_none_or(|runs| runs.view != RunsView::Check) {
            self.worker(WorkerRole::Check).cancel();
        }
        let Some(trail) = self.trail() else { return };
        let (run, step) = (trail.run.clone(), trail.playhead());
        let frame = match trail.site.as_ref().filter(|(known, _)| *known == step) {
            Some((_, Some(site))) if site.focus != trail.frames.selected => Some(trail.frames.selected),
            Some(_) => return,
            None => None,
        };
        self.ask_alone(
            WorkerRole::Trail,
            move |_, _| Ok(run.site(step, frame, CONTEXT)),
            move |this, site| {
                let (Some(trail), Ok(site)) = (this.trail(), site) else { return };
                trail.frames.selected = site.as_ref().map_or(0, |site| site.focus);
                trail.frames.set_length(site.as_ref().map_or(0, |site| site.frames.len()));
                trail.site = Some((step, site));
                this.follow_playhead();
            },
        );
    }

    pub(super) fn is_checking(&self) -> bool {
        self.runs.is_some() && self.is_busy(WorkerRole::Check)
    }

    fn trail(&mut self) -> Option<&mut OpenRun> {
        self.runs.as_mut()?.open_trail()
    }

    fn open_trail(&mut self, id: Digest, step: Option<usize>, view: RunsView) {
        self.runs.iter_mut().for_each(|runs| (runs.view, runs.trail) = (view, None));
        let open = move |store: Arc<Store>, _: &Stop| {
            let entry = store.run_entry(id)?.context("the run is not in the store")?;
            OpenRun::open(StoredRun::new(store, entry)?, step)
        };
        self.ask_alone(WorkerRole::Trail, open, |this, trail| {
            this.runs.as_mut().into_iter().zip([trail]).for_each(|(runs, trail)| runs.trail = Some(trail));
            this.follow_playhead();
        });
    }

    fn check_from(&mut self, run: Arc<StoredRun>, step: usize) {
        let progress = Arc::<Progress>::default();
        self.trail()
            .into_iter()
            .for_each(|it| it.check = Some(RunCheck { step, progress: progress.clone(), report: None }));
        self.runs.iter_mut().for_each(|runs| runs.view = RunsView::Check);
        self.ask_alone(
            WorkerRole::Check,
            move |_, stop| run.fork(step, SearchOptions::usual(), None, &progress, stop),
            |this, report| {
                if let Some(check) = this.trail().and_then(|trail| trail.check.as_mut()) {
                    check.report = Some(report);
                }
            },
        );
    }

    fn amend_run(
        &mut self,
        run: Arc<StoredRun>,
        done: String,
        change: impl FnOnce(&StoredRun) -> Result<()> + Send + 'static,
    ) {
        let id = run.entry.id;
        self.chores.add(
            move |_| change(&run).and_then(|()| run.bookmarks()),
            move |this, bookmarks| match bookmarks {
                Ok(bookmarks) => {
                    this.say(done);
                    if let Some(trail) = this.trail().filter(|trail| trail.run.entry.id == id) {
                        trail.bookmarks = bookmarks;
                    }
                }
                Err(error) => this.complain(&error),
            },
        );
    }
}
