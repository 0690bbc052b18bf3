//! Reads the store and runs judges for the explorer, off its thread.

use super::Message;
use crate::{
    app::{self, Direction, Listed, Opened, Rejudged, StateRow, StateView},
    judge::Stop,
    model::{Count, Digest},
    store::{Status, Store},
};
use anyhow::{Context, Result};
use std::{
    sync::{Arc, mpsc},
    thread,
};
use tokio::sync::watch;

/// How many states are loaded on each side of the cursor.
const WINDOW: u32 = 48;

#[derive(Clone)]
pub enum Question {
    Look(Count),
    Typed(String),
    Red(Count, Direction),
    Complete(Box<StateView>),
    Rejudge(Count),
}

pub enum Reply {
    Streams(Result<Vec<Listed>>),
    /// The answer to the question with this serial number.
    Answer(u64, Result<Box<Answer>>),
}

pub enum Answer {
    Sight(Sight),
    Completed(StateView),
    Rejudged(Rejudged),
}

/// A state, and those around it.
pub struct Sight {
    pub stream: Digest,
    pub view: StateView,
    pub rows: Vec<StateRow>,
    /// A judge can add to the view.
    pub partial: bool,
}

type Task = (u64, Arc<Status>, Question, Stop);

/// A thread with room for one waiting question, which a newer one replaces.
pub struct Worker {
    tasks: Option<watch::Sender<Option<Task>>>,
    stop: Stop,
    thread: Option<thread::JoinHandle<()>>,
}

pub fn list_streams(store: Arc<Store>, replies: mpsc::SyncSender<Message>) {
    thread::spawn(move || replies.send(Message::Reply(Box::new(Reply::Streams(app::list(&store))))).ok());
}

impl Worker {
    pub fn new(store: Arc<Store>, replies: mpsc::SyncSender<Message>) -> Self {
        let (tasks, mut waiting) = watch::channel::<Option<Task>>(None);
        let thread = thread::spawn(move || {
            let mut opened = None;
            while pollster::block_on(waiting.changed()).is_ok() {
                let Some((serial, status, question, stop)) = waiting.borrow_and_update().clone() else { continue };
                let answer = open(&mut opened, &store, status).and_then(|opened| answer(opened, question, &stop));
                replies.send(Message::Reply(Box::new(Reply::Answer(serial, answer.map(Box::new))))).ok();
            }
        });
        Self { tasks: Some(tasks), stop: Stop::default(), thread: Some(thread) }
    }

    pub fn ask(&mut self, serial: u64, status: Arc<Status>, question: Question) {
        std::mem::take(&mut self.stop).request();
        if let Some(tasks) = &self.tasks {
            tasks.send_replace(Some((serial, status, question, self.stop.clone())));
        }
    }
}

impl Drop for Worker {
    /// Waits, so that a judge's processes and scratch are gone before tearline is.
    fn drop(&mut self) {
        self.stop.request();
        self.tasks = None;
        self.thread.take().map(thread::JoinHandle::join);
    }
}

fn open<'a>(kept: &'a mut Option<Opened>, store: &Arc<Store>, status: Arc<Status>) -> Result<&'a Opened> {
    let mut opened = match kept.take() {
        Some(opened) if opened.status.entry.id == status.entry.id => opened,
        _ => Opened::new(store.clone(), status.clone())?,
    };
    opened.status = status;
    Ok(kept.insert(opened))
}

fn answer(opened: &Opened, question: Question, stop: &Stop) -> Result<Answer> {
    let state = match question {
        Question::Look(state) => state,
        Question::Typed(text) => opened.parse_state(&text)?,
        Question::Red(from, direction) => opened.nearest_red(&from, direction)?.context("no red state")?,
        Question::Rejudge(state) => return Ok(Answer::Rejudged(opened.rejudge(&state, stop)?)),
        Question::Complete(mut view) => {
            opened.complete(&mut view, stop)?;
            return Ok(Answer::Completed(*view));
        }
    };
    let view = opened.state(&state)?;
    let before = (&state - &opened.status.outlines[view.segment].first).min(WINDOW.into());
    let rows = opened.rows(&(state - before), 2 * WINDOW as usize)?;
    Ok(Answer::Sight(Sight { stream: opened.status.entry.id, partial: opened.is_partial(&view), view, rows }))
}
