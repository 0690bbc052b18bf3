//! What the explorer holds, and how keys, snapshots and replies change it.

use super::{
    Message,
    action::Action,
    meter::Meter,
    worker::{self, Answer, Question, Reply, Sight, Worker},
};
use crate::{
    app::{Direction, Listed, Rejudged, Standing},
    model::Count,
    pipeline::{Run, Snapshot},
    store::{Status, Store},
};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{Arc, mpsc},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Streams,
    Segments,
    States,
    Details,
}

pub enum Mode {
    Browsing,
    Help,
    Typing(String),
}

pub struct Explorer<'a> {
    pub run: Option<&'a Run>,
    pub snapshot: Snapshot,
    pub meter: Meter,
    /// This run's streams and then the stored ones, each with whether it is the latest of its name.
    pub streams: Vec<(Arc<Status>, bool)>,
    pub selected: usize,
    /// The cursor. Its segment is the selected segment.
    pub state: Count,
    pub level: Level,
    pub mode: Mode,
    /// The first line of the details that is shown. Drawing keeps it within them.
    pub scroll: Cell<usize>,
    pub sight: Option<Sight>,
    pub rejudged: Option<Rejudged>,
    pub notice: Option<String>,
    pub quitting: bool,
    stored: Vec<(Arc<Status>, bool)>,
    reader: Worker,
    judge: Worker,
    serial: u64,
    /// The serial numbers of the answers that are wanted.
    looking: Option<u64>,
    judging: Option<u64>,
    /// While the cursor is on its way to a state, the keys that are to act on that state.
    jumping: Option<VecDeque<KeyEvent>>,
}

impl<'a> Explorer<'a> {
    pub(super) fn new(store: Arc<Store>, run: Option<&'a Run>, replies: &mpsc::SyncSender<Message>) -> Self {
        worker::list_streams(store.clone(), replies.clone());
        Self {
            run,
            snapshot: Snapshot { finished: run.is_none(), ..Snapshot::default() },
            meter: Meter::default(),
            streams: Vec::new(),
            selected: 0,
            state: Count::ZERO,
            level: Level::Streams,
            mode: Mode::Browsing,
            scroll: Cell::new(0),
            sight: None,
            rejudged: None,
            notice: None,
            quitting: false,
            stored: Vec::new(),
            reader: Worker::new(store.clone(), replies.clone()),
            judge: Worker::new(store, replies.clone()),
            serial: 0,
            looking: None,
            judging: None,
            jumping: None,
        }
    }

    pub fn status(&self) -> Option<&Arc<Status>> {
        self.streams.get(self.selected).map(|(status, _)| status)
    }

    pub fn segment(&self) -> usize {
        self.status().map_or(0, |status| status.outlines.partition_point(|it| it.first <= self.state) - 1)
    }

    /// What has been loaded of the selected segment.
    pub fn segment_sight(&self) -> Option<&Sight> {
        let id = self.status()?.entry.id;
        self.sight.as_ref().filter(|sight| sight.stream == id && sight.view.segment == self.segment())
    }

    /// Takes the pipeline's latest snapshot. Returns whether anything changed.
    pub fn follow_run(&mut self) -> bool {
        let Some(new) = self.run.filter(|_| !self.snapshot.finished).map(Run::snapshot) else { return false };
        let seen = std::mem::replace(&mut self.snapshot, new.clone());
        if new.errors.len() > seen.errors.len() {
            self.notice = new.errors.last().map(|(name, message)| format!("{name}: {message}"));
        }
        let is_new =
            |(at, status): &(usize, &Arc<Status>)| seen.streams.get(*at).is_none_or(|old| !Arc::ptr_eq(old, status));
        let changed: Vec<_> = new.streams.iter().enumerate().filter(is_new).collect();
        changed.iter().for_each(|(_, status)| self.meter.read(&status.entry));
        if !changed.is_empty() {
            self.relist();
        }
        true
    }

    pub(super) fn receive(&mut self, reply: Reply) {
        let (serial, answer) = match reply {
            Reply::Answer(serial, answer) => (serial, answer),
            Reply::Streams(Err(error)) => return self.notice = Some(format!("{error:#}")),
            Reply::Streams(Ok(listed)) => {
                self.stored = listed.into_iter().map(|Listed { status, latest }| (Arc::new(status), latest)).collect();
                return self.relist();
            }
        };
        let looked = self.looking.take_if(|wanted| *wanted == serial).is_some();
        if !looked && self.judging.take_if(|wanted| *wanted == serial).is_none() {
            return;
        }
        let held = self.jumping.take_if(|_| looked);
        match answer.map(|answer| *answer) {
            Ok(Answer::Sight(sight)) => self.see(sight, held.is_some()),
            Ok(Answer::Completed(view)) => {
                if let Some(sight) = self.sight.as_mut().filter(|sight| sight.view.state == view.state) {
                    (sight.view, sight.partial) = (view, false);
                }
            }
            Ok(Answer::Rejudged(rejudged)) => (self.rejudged, self.notice) = (Some(rejudged), None),
            Err(error) => self.notice = Some(format!("{error:#}")),
        }
        held.into_iter().flatten().for_each(|key| self.press(key));
    }

    pub fn press(&mut self, key: KeyEvent) {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return self.quitting |= key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
        }
        if let Some(held) = &mut self.jumping {
            return held.push_back(key);
        }
        self.notice = None;
        match (std::mem::replace(&mut self.mode, Mode::Browsing), key.code) {
            (Mode::Browsing, key) => Action::of(key).into_iter().for_each(|action| self.act(action)),
            (Mode::Help, _) | (_, KeyCode::Esc) => {}
            (Mode::Typing(text), KeyCode::Enter) => self.jump(Question::Typed(text)),
            (Mode::Typing(mut text), key) => {
                match key {
                    KeyCode::Backspace => drop(text.pop()),
                    key => text.extend(key.as_char()),
                }
                self.mode = Mode::Typing(text);
            }
        }
    }

    fn act(&mut self, action: Action) {
        const LEVELS: [Level; 4] = [Level::Streams, Level::Segments, Level::States, Level::Details];
        match (action, self.run.filter(|_| !self.snapshot.finished)) {
            (Action::Quit, _) => self.quitting = true,
            (Action::Help, _) => self.mode = Mode::Help,
            (Action::Pause, Some(run)) => run.set_paused(!run.is_paused()),
            (Action::Cancel, Some(run)) => run.cancel(),
            (Action::Pause | Action::Cancel, None) => self.notice = Some("nothing is being judged".into()),
            _ if self.streams.is_empty() => {}
            (Action::Step(by), _) => self.step(by),
            (Action::First, _) => self.step(i32::MIN),
            (Action::Last, _) => self.step(i32::MAX),
            (Action::Deeper, _) => self.enter(LEVELS[(self.level as usize + 1).min(3)]),
            (Action::Back, _) => self.enter(LEVELS[(self.level as usize).saturating_sub(1)]),
            (Action::NextRed, _) => self.find_red(Direction::Forward),
            (Action::PreviousRed, _) => self.find_red(Direction::Backward),
            (Action::GoTo, _) => self.mode = Mode::Typing(String::new()),
            (Action::Rejudge, _) => {
                self.level = self.level.max(Level::States);
                self.scroll.set(0);
                self.notice = Some("re-judging…".into());
                self.ask_judge(Question::Rejudge(self.state.clone()));
            }
        }
    }

    fn enter(&mut self, level: Level) {
        self.level = level;
        self.scroll.set(0);
        self.complete();
    }

    /// The ends of `i32` stand for the ends of the list.
    fn step(&mut self, by: i32) {
        let within = |at: usize, length: usize| at.saturating_add_signed(by as isize).min(length - 1);
        let status = self.streams[self.selected].0.clone();
        let outline = &status.outlines[self.segment()];
        match self.level {
            Level::Streams => self.select(within(self.selected, self.streams.len())),
            Level::Segments => self.go(status.outlines[within(self.segment(), status.outlines.len())].first.clone()),
            Level::Details => self.scroll.set(within(self.scroll.get(), usize::MAX)),
            Level::States => self.go(match by {
                i32::MIN => outline.first.clone(),
                i32::MAX => &outline.first + &outline.states - 1u32,
                0.. => (&self.state + by.unsigned_abs()).min(&status.entry.totals.states - 1u32),
                _ => self.state.clone().max(by.unsigned_abs().into()) - by.unsigned_abs(),
            }),
        }
    }

    fn select(&mut self, stream: usize) {
        self.selected = stream;
        self.go(Count::ZERO);
    }

    fn go(&mut self, state: Count) {
        self.place(state.clone());
        self.look(Question::Look(state));
    }

    fn place(&mut self, state: Count) {
        (self.state, self.rejudged, self.judging) = (state, None, None);
        self.scroll.set(0);
    }

    /// A stream with no red state passes the search on to the next that has one.
    fn find_red(&mut self, direction: Direction) {
        let is_red = |at: &usize| self.streams[*at].0.entry.totals.red != Count::ZERO;
        let Some(stream) = (self.selected..self.streams.len()).chain(0..self.selected).find(is_red) else {
            return self.notice = Some("no red state has been found".into());
        };
        if stream != self.selected {
            self.level = Level::Streams;
            self.select(stream);
        }
        let states = &self.streams[stream].0.entry.totals.states;
        let from = match direction {
            Direction::Forward => &self.state + u32::from(self.level >= Level::States),
            Direction::Backward => &self.state + states - 1u32,
        };
        self.jump(Question::Red(from % states, direction));
    }

    fn jump(&mut self, question: Question) {
        self.look(question);
        self.jumping = Some(VecDeque::new());
    }

    fn see(&mut self, mut sight: Sight, jumped: bool) {
        if jumped {
            self.place(sight.view.state.clone());
            self.level = Level::States;
        }
        // A verdict never changes, so what a judge has added to it stands.
        if let Some(old) = self.sight.take()
            && (old.stream, &old.view.state) == (sight.stream, &sight.view.state)
            && old.view.verdict.verdict != Standing::Unjudged
        {
            (sight.view, sight.partial) = (old.view, old.partial);
        }
        self.sight = Some(sight);
        self.complete();
    }

    fn complete(&mut self) {
        let partial = self.segment_sight().filter(|sight| sight.partial && sight.view.state == self.state);
        if let Some(sight) = partial.filter(|_| self.level >= Level::States && self.judging.is_none()) {
            self.ask_judge(Question::Complete(Box::new(sight.view.clone())));
        }
    }

    fn look(&mut self, question: Question) {
        let Some(status) = self.status().cloned() else { return };
        self.serial += 1;
        self.looking = Some(self.serial);
        self.reader.ask(self.serial, status, question);
    }

    fn ask_judge(&mut self, question: Question) {
        let Some(status) = self.status().cloned() else { return };
        self.serial += 1;
        self.judging = Some(self.serial);
        self.judge.ask(self.serial, status, question);
    }

    /// A stream of this run takes the place of its stored self, and the name of any other. The
    /// selection stays on its stream, and a run's first stream takes it if the user has not moved.
    fn relist(&mut self) {
        let selected = self.status().filter(|_| self.selected > 0 || self.level > Level::Streams).cloned();
        let before = self.status().map(|status| status.entry.id);
        let live = &self.snapshot.streams;
        let stored = self.stored.iter().filter(|(status, _)| live.iter().all(|it| it.entry.id != status.entry.id));
        let stored = stored.map(|(status, latest)| {
            (status.clone(), *latest && live.iter().all(|it| it.entry.name != status.entry.name))
        });
        self.streams = live.iter().map(|status| (status.clone(), true)).chain(stored).collect();
        let same =
            |(status, _): &(Arc<Status>, bool)| selected.as_ref().is_some_and(|it| it.entry.id == status.entry.id);
        self.selected = self.streams.iter().position(same).unwrap_or(0);
        if self.status().map(|status| status.entry.id) != before {
            self.select(self.selected);
        } else if self.jumping.is_none() {
            self.look(Question::Look(self.state.clone()));
        }
    }
}
