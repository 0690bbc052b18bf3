//! Moves the cursor through streams, segments and states, and loads what is under it.

use super::input::ClickTarget;
use super::{Explorer, WorkerRole};
use crate::inspect::{StateRow, StateView};
use crate::model::{Colour, Count, Digest};
use crate::search::Stop;
use crate::store::{Bookmark, Status, StoredStream};
use crate::text::words;
use crate::tui::{UserAction, text};
use anyhow::Result;
use std::sync::Arc;

/// How many states are loaded on each side of the cursor.
const WINDOW: u32 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Streams,
    Segments,
    States,
    Details,
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Streams, Self::Segments, Self::States, Self::Details];
}

/// A state, and those around it.
pub struct StateWindow {
    pub stream: Digest,
    pub view: StateView,
    pub rows: Vec<StateRow>,
    pub bookmarks: Vec<Bookmark>,
    pub may_run: bool,
    /// A judge can add to the view.
    partial: bool,
}

impl StateWindow {
    fn of(opened: &StoredStream, state: &Count) -> Result<Self> {
        let view = opened.state(state)?;
        let before = (state - &opened.status.outlines[view.segment].first).min(WINDOW.into());
        Ok(Self {
            stream: opened.status.entry.id,
            rows: opened.rows(&(state - before), 2 * WINDOW as usize)?,
            bookmarks: opened.bookmarks()?,
            may_run: opened.may_run(),
            partial: opened.is_partial(&view),
            view,
        })
    }
}

impl Explorer {
    pub fn segment(&self) -> usize {
        self.status().map_or(0, |status| status.outlines.partition_point(|it| it.first <= self.state) - 1)
    }

    /// The segments that pass the filter. The selected one always does.
    pub fn shown_segments(&self) -> Vec<usize> {
        let (Some(status), own, filter) = (self.status(), self.segment(), &self.filters[1]) else { return Vec::new() };
        (0..status.outlines.len()).filter(|at| filter.is_empty() || *at == own || passes(status, *at, filter)).collect()
    }

    /// What has been loaded of the selected stream.
    pub fn stream_window(&self) -> Option<&StateWindow> {
        let id = self.status()?.entry.id;
        self.window.as_ref().filter(|window| window.stream == id)
    }

    pub fn segment_window(&self) -> Option<&StateWindow> {
        self.stream_window().filter(|window| window.view.segment == self.segment())
    }

    pub(super) fn enter(&mut self, level: Level) {
        (self.level, self.scroll) = (level, 0);
        self.complete();
    }

    pub(super) fn step(&mut self, level: Level, action: UserAction) {
        let Some(status) = self.status().cloned() else { return };
        let (segment, to) = (self.segment(), |at, length| text::step(at, action, length).unwrap_or(at));
        let outline = &status.outlines[segment];
        match level {
            Level::Streams => self.select(to(self.streams.at, self.streams.shown.len())),
            Level::Segments => {
                let shown = self.shown_segments();
                let at = to(shown.partition_point(|at| *at < segment), shown.len());
                self.go(status.outlines[shown[at]].first.clone());
            }
            Level::Details => self.scroll = to(self.scroll, usize::MAX),
            Level::States => self.go(match action {
                UserAction::Step(by @ 0..) => (&self.state + by.unsigned_abs()).min(&status.entry.totals.states - 1u32),
                UserAction::Step(by) => self.state.clone().max(by.unsigned_abs().into()) - by.unsigned_abs(),
                UserAction::Last => &outline.first + &outline.states - 1u32,
                _ => outline.first.clone(),
            }),
        }
    }

    /// The open screens and the drawn rows are about the stream that it leaves.
    pub(super) fn select(&mut self, stream: usize) {
        self.streams.at = stream;
        self.targets.retain(|(_, target)| !matches!(target, ClickTarget::Row(..)));
        self.close_screens(0);
        self.go(Count::ZERO);
    }

    pub(super) fn go(&mut self, state: Count) {
        // What was typed for the state that it will now not reach goes too.
        if std::mem::take(&mut self.jumping) {
            self.ahead.clear();
        }
        self.place(state);
        self.look();
    }

    /// Filters and orders the streams anew. The cursor stays where it is if `wanted` is its stream.
    pub(super) fn relist(&mut self, wanted: Option<Arc<Status>>) {
        let before = self.status().cloned();
        self.streams.arrange(&self.filters[0], wanted.as_deref().or(before.as_deref()));
        match (before, self.status()) {
            (Some(before), Some(now)) if Arc::ptr_eq(&before, now) => {}
            (Some(before), Some(now)) if before.entry.id == now.entry.id => {
                self.look();
                self.tell_progress();
            }
            _ => {
                self.level = Level::Streams;
                self.select(self.streams.at);
            }
        }
    }

    /// Leaves a segment that the filter does not pass for the first that it does.
    pub(super) fn refilter_segments(&mut self) {
        let (Some(status), filter) = (self.status().cloned(), &self.filters[1]) else { return };
        let first = (0..status.outlines.len()).find(|at| passes(&status, *at, filter));
        if let Some(first) = first.filter(|_| !passes(&status, self.segment(), filter)) {
            self.go(status.outlines[first].first.clone());
        }
    }

    /// Goes to a state that has first to be found.
    pub(super) fn jump(&mut self, find: impl FnOnce(&StoredStream, &Stop) -> Result<Count> + Send + 'static) {
        self.jumping = true;
        self.ask(
            WorkerRole::Cursor,
            |opened, stop| StateWindow::of(opened, &find(opened, stop)?),
            |this, window| {
                this.jumping = false;
                match &window {
                    Ok(window) => {
                        this.level = Level::States;
                        this.place(window.view.state.clone());
                    }
                    // The search took the place of any look that was under way.
                    Err(_) => this.look(),
                }
                this.see(window);
            },
        );
    }

    pub(super) fn rejudge(&mut self) {
        let state = self.state.clone();
        let waiting = self.preferences.theme.ours("re-judging…");
        self.close_screens(0);
        (self.level, self.scroll) = (self.level.max(Level::States), 0);
        self.say(&waiting);
        self.ask(
            WorkerRole::Judge,
            move |opened, stop| opened.rejudge(&state, stop),
            move |this, rejudged| {
                this.notice.take_if(|notice| *notice == waiting);
                this.rejudged = rejudged.inspect_err(|error| this.complain(error)).ok();
            },
        );
    }

    /// Loads the cursor's state again, unless the cursor is on its way elsewhere.
    pub(super) fn look(&mut self) {
        let state = self.state.clone();
        if !self.jumping {
            self.ask(WorkerRole::Cursor, move |opened, _| StateWindow::of(opened, &state), Self::see);
        }
    }

    fn place(&mut self, state: Count) {
        (self.state, self.rejudged, self.scroll) = (state, None, 0);
        self.worker(WorkerRole::Judge).cancel();
        self.load_screen();
    }

    fn see(&mut self, window: Result<StateWindow>) {
        let Ok(mut window) = window.inspect_err(|error| self.complain(error)) else { return };
        // A verdict can be withdrawn but never changes, so while it is there, what a judge has added to it stands.
        if let Some(old) = self.window.take()
            && (old.stream, &old.view.state, old.may_run) == (window.stream, &window.view.state, window.may_run)
            && ![old.view.verdict.verdict, window.view.verdict.verdict].contains(&Colour::Unjudged)
        {
            (window.view, window.partial) = (old.view, old.partial);
        }
        self.window = Some(window);
        self.complete();
    }

    pub(super) fn complete(&mut self) {
        let idle = self.level >= Level::States && self.screens.is_empty() && !self.is_busy(WorkerRole::Judge);
        let partial = self.segment_window().filter(|window| idle && window.partial && window.view.state == self.state);
        let Some(mut view) = partial.map(|window| window.view.clone()) else { return };
        self.ask(
            WorkerRole::Judge,
            |opened, stop| opened.complete(&mut view, stop).map(|()| view),
            |this, view| match (view, &mut this.window) {
                (Ok(view), Some(window)) if window.view.state == view.state => {
                    (window.view, window.partial) = (view, false)
                }
                (Ok(_), _) => {}
                (Err(error), _) => this.complain(&error),
            },
        );
    }
}

fn passes(status: &Status, segment: usize, filter: &str) -> bool {
    text::matches(filter, &format!("{segment} {}", words::conclusion(status.tallies[segment].totals.conclusion()).1))
}
