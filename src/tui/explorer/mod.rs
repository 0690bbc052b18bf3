//! What the explorer holds. It needs no terminal: events go in, and frames come out.

mod again;
mod ahead;
mod cursor;
mod input;
mod mode;
mod notes;
mod reds;
mod runs;
mod schedules;
mod sequels;
mod stack;
mod streams;

pub use cursor::Level;
pub use input::ClickTarget;
pub use mode::{Mode, Prompt};

use crate::app::Session;
use crate::inspect::Rejudged;
use crate::model::Count;
use crate::pipeline::{Pipeline, Snapshot};
use crate::request::Request;
use crate::search::Stop;
use crate::store::{Status, Store, StoredStream};
use crate::tui::meter::Meter;
use crate::tui::screen::{self, StreamQuestion};
use crate::tui::screens::runs::RunsScreen;
use crate::tui::worker::{Continuation, Message, Question, QuestionThread, QuestionWork, StoreThread};
use crate::tui::{Preferences, Screen, draw};
use anyhow::{Error, Result};
use crossterm::event::Event;
use cursor::StateWindow;
use ratatui::Frame;
use ratatui::layout::Rect;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use streams::Streams;

/// Input waits in the terminal while this many messages wait here.
const QUEUE: usize = 256;

/// Reads a typed command line. It is the command line's own grammar, which this module may not import.
pub type CommandParser = Arc<dyn Fn(&str) -> Result<Vec<Request>> + Send + Sync>;

/// A worker each, so that a slow question of one kind holds up no other.
#[derive(Clone, Copy)]
enum WorkerRole {
    Cursor,
    Judge,
    ScreenRead,
    ScreenJudge,
    Runs,
    Trail,
    Check,
    Again,
}

pub struct Explorer {
    /// It is dropped before the threads are joined, so that none of them waits for room in it.
    messages: mpsc::Receiver<Message>,
    sender: mpsc::SyncSender<Message>,
    pub preferences: Preferences,

    pub(super) streams: Streams,
    /// The cursor. Its segment is the selected segment.
    pub(super) state: Count,
    pub(super) level: Level,
    /// For the streams, the segments, and a state's operations.
    pub(super) filters: [String; 3],
    /// The first line of the details that is shown.
    pub(super) scroll: usize,
    pub(super) window: Option<StateWindow>,
    pub(super) rejudged: Option<Rejudged>,
    /// The cursor is on its way to a state that has first to be found.
    jumping: bool,
    /// Input that waits for what it acts on.
    ahead: VecDeque<Event>,
    examples: reds::Examples,
    pinned: Option<(Arc<Status>, Count)>,

    pub(super) screens: Vec<Box<dyn Screen>>,
    /// The top screen has read nothing since it was told to load.
    screen_unanswered: bool,
    pub(super) runs: Option<RunsScreen>,
    pub(super) mode: Mode,
    pub(super) notice: Option<String>,
    /// What a click reaches in the last frame, the topmost last.
    pub(super) targets: Vec<(Rect, ClickTarget)>,
    copied: Option<String>,
    quitting: bool,

    pub(super) run: Option<Pipeline>,
    /// Of the latest run.
    pub(super) snapshot: Snapshot,
    pub(super) meter: Meter,
    /// How the first run ended. The exit status is about that one.
    outcome: Option<Snapshot>,
    starting: bool,
    /// The selection goes to the run's first stream, since no key has been pressed meanwhile.
    following: bool,
    /// No key has been pressed since the run started, so its findings may open by themselves.
    is_untouched: bool,
    pub(super) again: again::Again,
    last_line: String,
    grammar: CommandParser,

    store: Arc<Store>,
    store_path: PathBuf,
    serial: u64,
    workers: [QuestionThread; 8],
    chores: StoreThread,
}

impl Explorer {
    pub fn new(session: Session, store: Arc<Store>, preferences: Preferences, grammar: CommandParser) -> Self {
        let (sender, messages) = mpsc::sync_channel(QUEUE);
        let mut explorer = Self {
            messages,
            preferences,
            streams: Streams::default(),
            state: Count::ZERO,
            level: Level::Streams,
            filters: Default::default(),
            scroll: 0,
            window: None,
            rejudged: None,
            jumping: false,
            ahead: VecDeque::new(),
            examples: Default::default(),
            pinned: None,
            screens: Vec::new(),
            screen_unanswered: false,
            runs: None,
            mode: Mode::Browsing,
            notice: None,
            targets: Vec::new(),
            copied: None,
            quitting: false,
            run: None,
            snapshot: Snapshot::default(),
            meter: Meter::default(),
            outcome: None,
            starting: false,
            following: false,
            is_untouched: false,
            again: Default::default(),
            last_line: String::new(),
            grammar,
            store,
            store_path: session.path().into(),
            serial: 0,
            workers: std::array::from_fn(|_| QuestionThread::new(sender.clone())),
            chores: StoreThread::new(session, sender.clone()),
            sender,
        };
        explorer.list();
        explorer
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        draw::all(frame, self);
    }

    /// Takes what has come in, waiting a while if nothing has. Returns whether there is anything new to draw.
    pub fn wait(&mut self, patience: Duration) -> bool {
        let first = self.messages.recv_timeout(patience).ok();
        let messages: Vec<_> = first.into_iter().chain(self.messages.try_iter().take(QUEUE)).collect();
        let changed = !messages.is_empty();
        for message in messages {
            match message {
                Message::Input(event) => self.input(event),
                Message::InputClosed => self.quitting = true,
                Message::Answer(serial, answer) => {
                    if let Some(then) = self.workers.iter_mut().find_map(|worker| worker.claim(serial)) {
                        then(self, answer);
                    }
                }
                Message::Done(then) => {
                    self.chores.open -= 1;
                    then(self);
                }
            }
            self.catch_up();
        }
        self.follow_files();
        self.follow_run() || self.is_checking() || changed
    }

    /// Whether an answer from the background is still to come.
    pub fn is_waiting(&self) -> bool {
        self.chores.open > 0 || self.workers.iter().any(QuestionThread::is_busy)
    }

    pub fn is_quitting(&self) -> bool {
        self.quitting
    }

    /// What is to go on the clipboard.
    pub fn take_copied(&mut self) -> Option<String> {
        self.copied.take()
    }

    /// Shows a message until the next key.
    pub fn tell(&mut self, text: String) {
        self.say(text);
    }

    pub(super) fn sender(&self) -> mpsc::SyncSender<Message> {
        self.sender.clone()
    }

    pub(super) fn status(&self) -> Option<&Arc<Status>> {
        self.streams.selected().map(|row| &row.status)
    }

    /// Asks about the selected stream.
    fn ask<T: Send + 'static>(
        &mut self,
        desk: WorkerRole,
        work: impl FnOnce(&StoredStream, &Stop) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T>) + 'static,
    ) {
        let Some(status) = self.status().cloned() else { return };
        self.ask_about(status, desk, work, then);
    }

    fn ask_about<T: Send + 'static>(
        &mut self,
        status: Arc<Status>,
        desk: WorkerRole,
        work: impl FnOnce(&StoredStream, &Stop) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T>) + 'static,
    ) {
        let work = self.question_on(status, screen::boxed(work));
        self.hand_out(desk, work, Box::new(|explorer, answer| then(explorer, screen::typed(answer))));
    }

    fn ask_boxed(&mut self, desk: WorkerRole, work: StreamQuestion, then: Continuation) {
        let Some(status) = self.status().cloned() else { return };
        self.hand_out(desk, self.question_on(status, work), then);
    }

    fn question_on(&self, status: Arc<Status>, work: StreamQuestion) -> QuestionWork {
        match self.sequel(&status) {
            Some(opened) => QuestionWork::Alone(Box::new(move |_, stop| work(&opened, stop))),
            None => QuestionWork::OnStream(status, work),
        }
    }

    /// Asks what needs no stream.
    fn ask_alone<T: Send + 'static>(
        &mut self,
        desk: WorkerRole,
        work: impl FnOnce(Arc<Store>, &Stop) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T>) + 'static,
    ) {
        let work = QuestionWork::Alone(Box::new(|store, stop| Ok(Box::new(work(store, stop)?))));
        self.hand_out(desk, work, Box::new(|explorer, answer| then(explorer, screen::typed(answer))));
    }

    fn hand_out(&mut self, desk: WorkerRole, work: QuestionWork, then: Continuation) {
        self.serial += 1;
        let question = Question { serial: self.serial, store: self.store.clone(), work };
        self.worker(desk).ask(question, then);
    }

    fn worker(&mut self, desk: WorkerRole) -> &mut QuestionThread {
        &mut self.workers[desk as usize]
    }

    fn is_busy(&self, desk: WorkerRole) -> bool {
        self.workers[desk as usize].is_busy()
    }

    fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(text.into());
    }

    fn complain(&mut self, error: &Error) {
        self.say(format!("{error:#}"));
    }

    fn copy(&mut self, text: String) {
        self.say(format!("copied: {text}"));
        self.copied = Some(text);
    }
}
