//! The screens of scheduled runs. A run may have no judged stream, so they are no [`Screen`](crate::tui::Screen)s,
//! and the explorer asks their questions for them.

mod lanes;
mod lists;
mod sides;

use crate::inspect::SiteView;
use crate::race::{Progress, RaceReport};
use crate::store::{Bookmark, BookmarkPlace, RunEntry, StoredRun};
use crate::tui::UserAction;
use crate::tui::screens::parts::{List, Loaded, Sheet, ready};
use crate::tui::theme::Theme;
use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RunsView {
    #[default]
    List,
    Lanes,
    Sides,
    Source,
    Bookmarks,
    Check,
}

#[derive(Default)]
pub struct RunsScreen {
    pub view: RunsView,
    pub all: Loaded<Vec<(RunEntry, bool)>>,
    /// The selection among the runs, and among the bookmarks.
    pub rows: List,
    pub notes: List,
    pub trail: Loaded<OpenRun>,
}

/// An open run.
pub struct OpenRun {
    pub run: Arc<StoredRun>,
    pub peer: Option<Arc<StoredRun>>,
    pub difference: Option<usize>,
    pub bookmarks: Vec<Bookmark>,
    /// Its selection is the playhead.
    pub steps: List,
    /// The stack and the source that were last read, with their step.
    pub site: Option<(usize, Option<SiteView>)>,
    pub frames: List,
    pub check: Option<RunCheck>,
    /// Where the lanes were last drawn, and the step in their first column.
    strip: (Rect, usize),
}

pub struct RunCheck {
    pub step: usize,
    pub progress: Arc<Progress>,
    pub report: Loaded<RaceReport>,
}

impl OpenRun {
    /// With no step given, it opens where the run parts from its peer. It reads the store.
    pub fn open(run: StoredRun, step: Option<usize>) -> Result<Self> {
        let peer = run.peer()?;
        let mut steps = List::default();
        let difference = peer.as_ref().and_then(|peer| run.run.first_difference(&peer.run));
        steps.selected = step.or(difference).unwrap_or(if run.entry.failed { usize::MAX } else { 0 });
        steps.set_length(run.run.steps.len());
        let bookmarks = run.bookmarks()?;
        Ok(Self {
            run: run.into(),
            peer: peer.map(Arc::new),
            difference,
            bookmarks,
            steps,
            site: Default::default(),
            frames: Default::default(),
            check: Default::default(),
            strip: Default::default(),
        })
    }

    pub fn playhead(&self) -> usize {
        self.steps.selected
    }

    pub fn go(&mut self, step: usize) {
        self.steps.selected = step;
        self.steps.set_length(self.run.run.steps.len());
    }

    pub fn note_at(&self, step: usize) -> Option<&str> {
        self.bookmarks
            .iter()
            .find(|bookmark| bookmark.place == BookmarkPlace::Step(step))
            .map(|bookmark| bookmark.note.as_str())
    }

    /// The nearest step before or after the playhead that another thread takes.
    fn switch(&self, action: UserAction) -> Option<usize> {
        let steps = &self.run.run.steps;
        let at = self.playhead();
        let differs = |other: &usize| steps[*other].thread != steps[at].thread;
        if action == UserAction::Left { (0..at).rfind(differs) } else { (at..steps.len()).find(differs) }
    }
}

impl RunsScreen {
    pub fn open_trail(&mut self) -> Option<&mut OpenRun> {
        self.trail.as_mut()?.as_mut().ok().filter(|_| self.view != RunsView::List)
    }

    pub fn selected(&self) -> Option<&RunEntry> {
        ready(&self.all)?.get(self.rows.selected).map(|(entry, _)| entry)
    }

    /// Its part of the breadcrumbs, and a line on the open run.
    pub fn heading(&self) -> (Vec<String>, Option<&RunEntry>) {
        let Some(trail) = ready(&self.trail).filter(|_| self.view != RunsView::List) else {
            return (vec!["runs".into()], None);
        };
        let view = ["", "lanes", "side by side", "source", "bookmarks", "check"][self.view as usize];
        (vec![trail.run.entry.name.clone(), format!("step {}", trail.playhead()), view.into()], Some(&trail.run.entry))
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        match self.view {
            RunsView::List => vec![("open", "lanes")],
            RunsView::Lanes => {
                vec![
                    ("side-by-side", "differ"),
                    ("source", "source"),
                    ("check-from-here", "check"),
                    ("bookmark", "mark"),
                    ("next-red", "preemption"),
                ]
            }
            RunsView::Sides => {
                vec![("down", "later"), ("other-run", "other run"), ("side-by-side", "first difference")]
            }
            RunsView::Source => vec![("down", "caller"), ("left", "earlier"), ("right", "later")],
            RunsView::Bookmarks => vec![("open", "go there"), ("remove-bookmark", "remove")],
            RunsView::Check => Vec::new(),
        }
    }

    /// Does what only moves a selection. Returns whether the action is such a one.
    pub fn act(&mut self, action: UserAction) -> bool {
        let Some(Ok(trail)) = self.trail.as_mut().filter(|_| self.view != RunsView::List) else {
            return self.rows.act(action);
        };
        match (self.view, action) {
            (RunsView::Bookmarks, _) => return self.notes.act(action),
            (RunsView::Check, _) => return false,
            (RunsView::Source, UserAction::Left) => trail.go(trail.playhead().saturating_sub(1)),
            (RunsView::Source, UserAction::Right) => trail.go(trail.playhead() + 1),
            (_, UserAction::Left | UserAction::Right) => trail.go(trail.switch(action).unwrap_or(trail.playhead())),
            (RunsView::Source, _) => return trail.frames.act(action),
            _ => return trail.steps.act(action),
        }
        true
    }

    pub fn click(&mut self, at: Position) {
        let Some(Ok(trail)) = self.trail.as_mut().filter(|_| self.view != RunsView::List) else {
            self.rows.click(at);
            return;
        };
        match (self.view, trail.strip) {
            (RunsView::Lanes, (area, first)) if area.contains(at) => trail.go(first + usize::from(at.x - area.x)),
            (RunsView::Lanes | RunsView::Sides, _) => _ = trail.steps.click(at).map(|_| trail.go(trail.playhead())),
            (RunsView::Source, _) => _ = trail.frames.click(at),
            (RunsView::Bookmarks, _) => _ = self.notes.click(at),
            _ => {}
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        match (self.view, &mut self.trail) {
            (RunsView::List, _) => lists::runs(frame, area, theme, &self.all, &mut self.rows),
            (RunsView::Lanes, Some(Ok(trail))) => lanes::draw(frame, area, theme, trail),
            (RunsView::Sides, Some(Ok(trail))) => sides::draw(frame, area, theme, trail),
            (RunsView::Source, Some(Ok(trail))) => lanes::source(frame, area, theme, trail, true),
            (RunsView::Bookmarks, Some(Ok(trail))) => lists::bookmarks(frame, area, theme, trail, &mut self.notes),
            (RunsView::Check, Some(Ok(trail))) => {
                trail.check.iter().for_each(|check| lists::check(frame, area, theme, check))
            }
            (_, trail) => _ = Sheet::open(frame, area, theme, "lanes", trail),
        }
    }
}
