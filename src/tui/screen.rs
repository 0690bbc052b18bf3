//! What a full-body screen is, and what it may ask of the explorer.
//!
//! A screen holds only what it has been given: it reads the store and runs judges through
//! [`Context::ask`], and draws what it has so far.

use super::action::UserAction;
use super::theme::Theme;
use crate::judge::command::SequelStep;
use crate::model::Count;
use crate::search::Stop;
use crate::store::{Status, Store, StoredStream};
use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use std::any::Any;
use std::sync::Arc;

pub trait Screen: Any {
    /// The name under which its own keys are in the action table.
    fn name(&self) -> &'static str;

    /// Its part of the breadcrumbs.
    fn title(&self) -> String;

    /// The time to ask for what it shows: it has come to the top, the cursor has moved, or the user has
    /// consented to the stream's commands.
    fn load(&mut self, context: &mut Context);

    /// More of the stream has been judged, and none of this screen's questions is open.
    fn progress(&mut self, _context: &mut Context) {}

    /// `area` can be of any size, empty too.
    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme);

    /// Returns false to leave the action to the explorer, for which `Back` and `Left` close the screen,
    /// and `NextRed`, `PreviousRed` and `GoTo` move the cursor. The wheel comes as `Step`.
    fn act(&mut self, action: UserAction, context: &mut Context) -> bool;

    /// The position is in the terminal, as was the area last drawn.
    fn click(&mut self, _at: Position, _context: &mut Context) {}

    /// The event that is selected here, for the next screen to open on.
    fn event(&self) -> Option<usize> {
        None
    }

    /// For the bottom line: actions, by their names in the table, each with a word or two.
    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    /// The arguments after `tearline` that print the same, if any do.
    fn command(&self, _context: &Context) -> Option<Vec<String>> {
        None
    }
}

/// Where the explorer is. What a screen asks for here is done when its method has returned.
pub struct Context {
    pub status: Arc<Status>,
    /// The cursor, and its segment.
    pub state: Count,
    pub segment: usize,
    /// The [event](Screen::event) of the screen on top.
    pub event: Option<usize>,
    /// The stream and state last [pinned](Self::pin).
    pub pinned: Option<(Arc<Status>, Count)>,
    /// Every stream, as the explorer lists them.
    pub streams: Vec<Arc<Status>>,
    pub store: Arc<Store>,
    pub(super) wishes: Vec<ScreenRequest>,
}

/// Each lane is a thread with room for one waiting question. A newer one replaces it, stops the one
/// that is running, and drops its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// For what only reads the store. Keys wait for the first answer after a [load](Screen::load).
    Read,
    /// For what runs a judge, or is otherwise slow.
    Judge,
}

pub(super) type Answer = Result<Box<dyn Any + Send>>;
pub(super) type StreamQuestion = Box<dyn FnOnce(&StoredStream, &Stop) -> Answer + Send>;
pub(super) type OnAnswer = Box<dyn FnOnce(&mut dyn Screen, Answer, &mut Context)>;

pub(super) enum ScreenRequest {
    Ask(Queue, StreamQuestion, OnAnswer),
    GoTo(Count),
    PointAt(Count),
    Close,
    Leave,
    Pin,
    Descend(SequelStep),
    Notice(String),
}

impl Context {
    /// Runs `work` on the selected stream in the background, and gives its result to `then`, unless
    /// this screen has left the top by then. `S` is the screen that asks.
    pub fn ask<S: Screen, T: Send + 'static>(
        &mut self,
        lane: Queue,
        work: impl FnOnce(&StoredStream, &Stop) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut S, Result<T>, &mut Context) + 'static,
    ) {
        let then: OnAnswer = Box::new(|screen, answer, context| {
            if let Some(screen) = (screen as &mut dyn Any).downcast_mut() {
                then(screen, typed(answer), context);
            }
        });
        self.wishes.push(ScreenRequest::Ask(lane, boxed(work), then));
    }

    /// Moves the cursor. The screen stays open, and is asked to [load](Screen::load).
    pub fn go_to(&mut self, state: Count) {
        self.wishes.push(ScreenRequest::GoTo(state));
    }

    /// The same, but the lists keep their focus, for when the screen is closed.
    pub fn point_at(&mut self, state: Count) {
        self.wishes.push(ScreenRequest::PointAt(state));
    }

    pub fn close(&mut self) {
        self.wishes.push(ScreenRequest::Close);
    }

    /// Closes every screen.
    pub fn leave(&mut self) {
        self.wishes.push(ScreenRequest::Leave);
    }

    /// Keeps the cursor's stream and state, for any later screen.
    pub fn pin(&mut self) {
        self.wishes.push(ScreenRequest::Pin);
    }

    /// Opens the stream that follows a crash or a failed call of this one, at its findings.
    pub fn descend(&mut self, step: SequelStep) {
        self.wishes.push(ScreenRequest::Descend(step));
    }

    /// Shows a message until the next key.
    pub fn notice(&mut self, text: impl Into<String>) {
        self.wishes.push(ScreenRequest::Notice(text.into()));
    }

    /// The arguments that print the stream, or a state of it.
    pub fn show(&self, state: Option<&Count>) -> Vec<String> {
        ["show".into(), self.status.entry.id.short()].into_iter().chain(state.map(Count::to_string)).collect()
    }
}

pub(super) fn boxed<T: Send + 'static>(
    work: impl FnOnce(&StoredStream, &Stop) -> Result<T> + Send + 'static,
) -> StreamQuestion {
    Box::new(|opened, stop| Ok(Box::new(work(opened, stop)?)))
}

pub(super) fn typed<T: 'static>(answer: Answer) -> Result<T> {
    answer?.downcast().map(|value| *value).map_err(|_| anyhow::anyhow!("an answer went to the wrong question"))
}
