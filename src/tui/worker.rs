//! The threads that read the store and run judges for the explorer.

use super::explorer::Explorer;
use super::screen::{Answer, StreamQuestion};
use crate::app::Session;
use crate::search::Stop;
use crate::store::{Status, Store, StoredStream};
use anyhow::{Result, anyhow};
use crossterm::event::Event;
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

pub enum Message {
    Input(Event),
    InputClosed,
    /// The answer to the question with this serial number.
    Answer(u64, Answer),
    Done(Box<dyn FnOnce(&mut Explorer) + Send>),
}

pub struct Question {
    pub serial: u64,
    pub store: Arc<Store>,
    pub work: QuestionWork,
}

pub enum QuestionWork {
    OnStream(Arc<Status>, StreamQuestion),
    Alone(Box<StoreQuestion>),
}

type StoreQuestion = dyn FnOnce(Arc<Store>, &Stop) -> Answer + Send;

pub type Continuation = Box<dyn FnOnce(&mut Explorer, Answer)>;

/// A thread with room for one waiting question, which a newer one replaces.
pub struct QuestionThread {
    slot: Arc<Mutex<Waiting>>,
    bell: Option<SyncSender<()>>,
    stop: Stop,
    wanted: Option<(u64, Continuation)>,
    thread: Option<thread::JoinHandle<()>>,
}

#[derive(Default)]
struct Waiting {
    question: Option<(Question, Stop)>,
    /// The stream that the thread has open is of a store that is no longer in use.
    stale: bool,
}

impl QuestionThread {
    pub fn new(replies: SyncSender<Message>) -> Self {
        let slot = Arc::<Mutex<Waiting>>::default();
        let (bell, rung) = mpsc::sync_channel(1);
        let shared = slot.clone();
        let thread = thread::spawn(move || {
            let mut opened = None;
            for () in rung {
                let slot = std::mem::take(&mut *shared.lock());
                opened.take_if(|_| slot.stale);
                if let Some((Question { serial, store, work }, stop)) = slot.question {
                    let answer = guarded(|| match work {
                        QuestionWork::OnStream(status, work) => work(open(&mut opened, store, status)?, &stop),
                        QuestionWork::Alone(work) => work(store, &stop),
                    });
                    replies.send(Message::Answer(serial, answer)).ok();
                }
            }
        });
        Self { slot, bell: Some(bell), stop: Stop::default(), wanted: None, thread: Some(thread) }
    }

    pub fn ask(&mut self, question: Question, then: Continuation) {
        self.cancel();
        self.wanted = Some((question.serial, then));
        self.change(|slot| slot.question = Some((question, self.stop.clone())));
    }

    pub fn cancel(&mut self) {
        if self.wanted.take().is_some() {
            std::mem::take(&mut self.stop).request();
            self.change(|slot| slot.question = None);
        }
    }

    /// Lets go of the store, for another that has the same streams.
    pub fn move_to(&self, store: &Arc<Store>) {
        self.change(|slot| {
            slot.stale = true;
            slot.question.iter_mut().for_each(|(question, _)| question.store = store.clone());
        });
    }

    pub fn is_busy(&self) -> bool {
        self.wanted.is_some()
    }

    /// What is to be done with this answer, if it is the one that is wanted.
    pub fn claim(&mut self, serial: u64) -> Option<Continuation> {
        self.wanted.take_if(|(wanted, _)| *wanted == serial).map(|(_, then)| then)
    }

    fn change(&self, change: impl FnOnce(&mut Waiting)) {
        if let Some(bell) = &self.bell {
            change(&mut self.slot.lock());
            bell.try_send(()).ok();
        }
    }
}

impl Drop for QuestionThread {
    /// Waits, so that a judge's processes and scratch are gone before tearline is.
    fn drop(&mut self) {
        self.cancel();
        self.bell = None;
        self.thread.take().map(thread::JoinHandle::join);
    }
}

fn open(kept: &mut Option<StoredStream>, store: Arc<Store>, status: Arc<Status>) -> Result<&StoredStream> {
    let mut opened = match kept.take() {
        Some(opened) if opened.status.entry.id == status.entry.id => opened,
        _ => StoredStream::new(store, status.clone())?,
    };
    opened.status = status;
    Ok(kept.insert(opened))
}

/// A bug in background work costs one answer, and leaves the explorer waiting for nothing.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = || Err(anyhow!("tearline has a bug here, and will print more when you quit"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| failed())
}

type StoreChange = Box<dyn FnOnce(&mut Session) -> Message + Send>;

/// A thread that opens and changes the store. It does every chore, in order, even after the user has quit.
pub struct StoreThread {
    queue: Option<mpsc::Sender<StoreChange>>,
    /// How many have not been answered. Each comes from a key, so the user's speed bounds the queue.
    pub open: usize,
    thread: Option<thread::JoinHandle<()>>,
}

impl StoreThread {
    const RELEASE_EVERY: Duration = Duration::from_millis(100);

    pub fn new(mut session: Session, replies: SyncSender<Message>) -> Self {
        let (queue, chores) = mpsc::channel::<StoreChange>();
        let thread = thread::spawn(move || {
            loop {
                match chores.recv_timeout(if session.release() { Duration::MAX } else { Self::RELEASE_EVERY }) {
                    Ok(chore) => drop(replies.send(chore(&mut session))),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self { queue: Some(queue), open: 0, thread: Some(thread) }
    }

    pub fn add<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Explorer, Result<T>) + Send + 'static,
    ) {
        let chore: StoreChange = Box::new(|session| {
            let result = guarded(|| work(session));
            Message::Done(Box::new(|explorer| then(explorer, result)))
        });
        self.open += usize::from(self.queue.as_ref().is_some_and(|queue| queue.send(chore).is_ok()));
    }
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        self.queue = None;
        self.thread.take().map(thread::JoinHandle::join);
    }
}
