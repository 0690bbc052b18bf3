//! The screens of scheduled runs. A run may have no judged stream, so they are no [`Screen`](crate::tui::Screen)s,
//! and the explorer asks their questions for them.

mod lanes;
mod lists;
mod sides;

use crate::app::{
    SiteView,
    runs::{OpenedRun, RaceReport},
};
use crate::race::Progress;
use crate::store::{Bookmark, Place, RunEntry};
use crate::tui::{
    Action,
    screens::parts::{List, Loaded, Sheet, ready},
    theme::Theme,
};
use anyhow::Result;
use ratatui::{
    Frame,
    layout::{Position, Rect},
};
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    List,
    Lanes,
    Sides,
    Source,
    Bookmarks,
    Check,
}

#[derive(Default)]
pub struct Runs {
    pub view: View,
    pub all: Loaded<Vec<(RunEntry, bool)>>,
    /// The selection among the runs, and among the bookmarks.
    pub rows: List,
    pub notes: List,
    pub trail: Loaded<Trail>,
}

/// An open run.
pub struct Trail {
    pub run: Arc<OpenedRun>,
    pub peer: Option<Arc<OpenedRun>>,
    pub difference: Option<usize>,
    pub bookmarks: Vec<Bookmark>,
    /// Its selection is the playhead.
    pub steps: List,
    /// The stack and the source that were last read, with their step.
    pub site: Option<(usize, Option<SiteView>)>,
    pub frames: List,
    pub check: Option<Check>,
    /// Where the lanes were last drawn, and the step in their first column.
    strip: (Rect, usize),
}

pub struct Check {
    pub step: usize,
    pub progress: Arc<Progress>,
    pub report: Loaded<RaceReport>,
}

impl Trail {
    /// With no step given, it opens where the run parts from its peer. It reads the store.
    pub fn open(run: OpenedRun, step: Option<usize>) -> Result<Self> {
        let (peer, mut steps) = (run.peer()?, List::default());
        let difference = peer.as_ref().and_then(|peer| run.run.first_difference(&peer.run));
        steps.selected = step.or(difference).unwrap_or(if run.entry.failed { usize::MAX } else { 0 });
        steps.set_length(run.run.steps.len());
        let (bookmarks, (site, frames, check, strip)) = (run.bookmarks()?, Default::default());
        Ok(Self { run: run.into(), peer: peer.map(Arc::new), difference, bookmarks, steps, site, frames, check, strip })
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
            .find(|bookmark| bookmark.place == Place::Step(step))
            .map(|bookmark| bookmark.note.as_str())
    }

    /// The nearest step before or after the playhead that another thread takes.
    fn switch(&self, action: Action) -> Option<usize> {
        let (steps, at) = (&self.run.run.steps, self.playhead());
        let differs = |other: &usize| steps[*other].thread != steps[at].thread;
        if action == Action::Left { (0..at).rfind(differs) } else { (at..steps.len()).find(differs) }
    }
}

impl Runs {
    pub fn open_trail(&mut self) -> Option<&mut Trail> {
        self.trail.as_mut()?.as_mut().ok().filter(|_| self.view != View::List)
    }

    pub fn selected(&self) -> Option<&RunEntry> {
        ready(&self.all)?.get(self.rows.selected).map(|(entry, _)| entry)
    }

    /// Its part of the breadcrumbs, and a line on the open run.
    pub fn heading(&self) -> (Vec<String>, Option<&RunEntry>) {
        let Some(trail) = ready(&self.trail).filter(|_| self.view != View::List) else {
            return (vec!["runs".into()], None);
        };
        let view = ["", "lanes", "side by side", "source", "bookmarks", "check"][self.view as usize];
        (vec![trail.run.entry.name.clone(), format!("step {}", trail.playhead()), view.into()], Some(&trail.run.entry))
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        match self.view {
            View::List => vec![("open", "lanes")],
            View::Lanes => {
                vec![
                    ("side-by-side", "differ"),
                    ("source", "source"),
                    ("check-from-here", "check"),
                    ("bookmark", "mark"),
                    ("next-red", "preemption"),
                ]
            }
            View::Sides => vec![("down", "later"), ("other-run", "other run"), ("side-by-side", "first difference")],
            View::Source => vec![("down", "caller"), ("left", "earlier"), ("right", "later")],
            View::Bookmarks => vec![("open", "go there"), ("remove-bookmark", "remove")],
            View::Check => Vec::new(),
        }
    }

    /// Does what only moves a selection. Returns whether the action is such a one.
    pub fn act(&mut self, action: Action) -> bool {
        let Some(Ok(trail)) = self.trail.as_mut().filter(|_| self.view != View::List) else {
            return self.rows.act(action);
        };
        match (self.view, action) {
            (View::Bookmarks, _) => return self.notes.act(action),
            (View::Check, _) => return false,
            (View::Source, Action::Left) => trail.go(trail.playhead().saturating_sub(1)),
            (View::Source, Action::Right) => trail.go(trail.playhead() + 1),
            (_, Action::Left | Action::Right) => trail.go(trail.switch(action).unwrap_or(trail.playhead())),
            (View::Source, _) => return trail.frames.act(action),
            _ => return trail.steps.act(action),
        }
        true
    }

    pub fn click(&mut self, at: Position) {
        let Some(Ok(trail)) = self.trail.as_mut().filter(|_| self.view != View::List) else {
            self.rows.click(at);
            return;
        };
        match (self.view, trail.strip) {
            (View::Lanes, (area, first)) if area.contains(at) => trail.go(first + usize::from(at.x - area.x)),
            (View::Lanes | View::Sides, _) => _ = trail.steps.click(at).map(|_| trail.go(trail.playhead())),
            (View::Source, _) => _ = trail.frames.click(at),
            (View::Bookmarks, _) => _ = self.notes.click(at),
            _ => {}
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        match (self.view, &mut self.trail) {
            (View::List, _) => lists::runs(frame, area, theme, &self.all, &mut self.rows),
            (View::Lanes, Some(Ok(trail))) => lanes::draw(frame, area, theme, trail),
            (View::Sides, Some(Ok(trail))) => sides::draw(frame, area, theme, trail),
            (View::Source, Some(Ok(trail))) => lanes::source(frame, area, theme, trail, true),
            (View::Bookmarks, Some(Ok(trail))) => lists::bookmarks(frame, area, theme, trail, &mut self.notes),
            (View::Check, Some(Ok(trail))) => {
                trail.check.iter().for_each(|check| lists::check(frame, area, theme, check))
            }
            (_, trail) => _ = Sheet::open(frame, area, theme, "lanes", trail),
        }
    }
}
