//! The storage behind the handles of one closure: it notes what is read, and may record and fail what is done.

use crate::model::{
    Barrier, Body, CallFault, Change, Event, FallibleCall, FaultKind, FileId, Frame, Image, Inode, Name, Operation,
    Query, Scope, Site, SpaceUse, Stream,
};
use crate::search::NamedQuery;
use backtrace::Backtrace;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashSet;
use std::io;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

/// Repeated queries are dropped once there are this many, so that a loop takes no memory.
const FEW_QUERIES: usize = 1024;

pub(super) type Caller = &'static Location<'static>;

#[derive(Clone)]
pub(super) struct Session(Arc<Mutex<Storage>>);

pub(super) struct Storage {
    image: Image,
    /// How many inodes the image has, and those that were made since.
    known: usize,
    made: Vec<Inode>,
    /// What was promised before the crash. A workload has none.
    pub marks: Option<Promised>,
    queries: Vec<NamedQuery>,
    tidy_at: usize,
    pub tape: Option<Tape>,
    is_closed: bool,
}

/// The first so many of a run's marks.
pub(super) type Promised = (Arc<[Bytes]>, usize);

/// What is recorded.
#[derive(Default)]
pub(super) struct Tape {
    pub events: Vec<(Event, Caller)>,
    /// One for each event, if they are wanted.
    pub stacks: Option<Vec<Backtrace>>,
    /// The inodes that were made, as they were at first.
    made: Vec<Inode>,
    pub calls: Vec<(FallibleCall, Caller)>,
    pub fault: Option<CallFault>,
}

impl Session {
    pub fn new(image: Image, marks: Option<Promised>, tape: Option<Tape>) -> Self {
        let known = image.files().size_hint().0;
        let (made, queries) = Default::default();
        Self(Arc::new(Mutex::new(Storage {
            image,
            known,
            made,
            marks,
            queries,
            tidy_at: FEW_QUERIES,
            tape,
            is_closed: false,
        })))
    }

    pub fn lock(&self) -> io::Result<MutexGuard<'_, Storage>> {
        let storage = self.0.lock();
        if storage.is_closed {
            Err(io::Error::other("the closure that got this storage has ended"))
        } else {
            Ok(storage)
        }
    }

    /// Every later call fails, so nothing goes unrecorded.
    pub fn close(&self) -> (Vec<NamedQuery>, Option<Tape>) {
        let mut storage = self.0.lock();
        storage.is_closed = true;
        (std::mem::take(&mut storage.queries), storage.tape.take())
    }

    pub fn inodes(&self) -> Arc<[Inode]> {
        let Storage { image, made, .. } = &*self.0.lock();
        image.files().map(|file| image.inode(file)).chain(made).cloned().collect()
    }

    pub fn mark(&self, text: &str, caller: Caller) {
        let mut storage = self.0.lock();
        if storage.marks.is_none() {
            storage.record(|_| Event::Mark(Bytes::copy_from_slice(text.as_bytes())), caller);
        }
    }

    pub fn marks(&self) -> Vec<String> {
        let mut storage = self.0.lock();
        storage.ask(Query::Marks, "marks");
        let marks = storage.marks.iter().flat_map(|(all, count)| all.iter().take(*count));
        marks.map(|text| String::from_utf8_lossy(text).into()).collect()
    }
}

impl Storage {
    /// Whoever looks into it must [ask](Self::ask) for what they see.
    pub fn body(&self, file: FileId) -> &Body {
        match (file.0 as usize).checked_sub(self.known) {
            Some(at) => &self.made[at].body,
            None => &self.image.inode(file).body,
        }
    }

    pub fn ask(&mut self, query: Query, call: &'static str) {
        self.queries.push((query, call));
        if self.queries.len() >= self.tidy_at {
            let mut seen = FxHashSet::default();
            self.queries.retain(|(query, _)| seen.insert(query.clone()));
            self.tidy_at = FEW_QUERIES.max(2 * self.queries.len());
        }
    }

    /// A read that goes on from the last is one with it.
    pub fn ask_bytes(&mut self, file: FileId, asked: Range<u64>) {
        if let [.., (Query::Size { file: sized, within }, _), (Query::Bytes { file: read, range }, _)] =
            &mut self.queries[..]
            && (*sized, *read, &*within, range.end) == (file, file, &*range, asked.start)
        {
            (within.end, range.end) = (asked.end, asked.end);
        } else {
            self.ask(Query::Size { file, within: asked.clone() }, "read");
            self.ask(Query::Bytes { file, range: asked }, "read");
        }
    }

    pub fn occupant(&mut self, directory: FileId, name: &Name) -> Option<FileId> {
        self.ask(Query::Name { directory, name: name.clone() }, "open");
        if let Body::Directory(entries) = self.body(directory) { entries.get(name).copied() } else { None }
    }

    pub fn make(&mut self, body: Body) -> FileId {
        let inode = Inode::new(if matches!(body, Body::File(_)) { 0o644 } else { 0o755 }, body);
        self.tape.iter_mut().for_each(|tape| tape.made.push(inode.clone()));
        self.made.push(inode);
        FileId((self.known + self.made.len() - 1) as u32)
    }

    pub fn operate(&mut self, change: Change, purpose: impl FnOnce() -> String, caller: Caller) {
        let operation = Operation { change, purpose: String::new(), time: None };
        for effect in operation.effects() {
            match (effect.file.0 as usize).checked_sub(self.known) {
                Some(at) => self.made[at].apply(&effect.action),
                None => self.image.apply(effect.file, &effect.action),
            }
        }
        self.record(|_| Event::Operation(Operation { purpose: purpose(), ..operation }), caller);
    }

    /// One that fails gives up on its pages, as under Linux.
    pub fn sync(&mut self, file: FileId, path: &str, caller: Caller) -> io::Result<()> {
        let result = self.call(|| format!("sync {path}"), SpaceUse::Rare, caller);
        let scope = if result.is_ok() { Scope::File(file) } else { Scope::Failed(Some(file), 0..u64::MAX) };
        self.record(|called_after| Event::Barrier(Barrier { scope, called_after }), caller);
        result
    }

    /// Lists a call that can fail, and fails it if it is to.
    pub fn call(&mut self, what: impl FnOnce() -> String, space: SpaceUse, caller: Caller) -> io::Result<()> {
        self.call_that_writes(what, space, 0, caller).map(drop)
    }

    /// The same, and gives how many of its bytes are to be written.
    pub fn call_that_writes(
        &mut self,
        what: impl FnOnce() -> String,
        space: SpaceUse,
        bytes: usize,
        caller: Caller,
    ) -> io::Result<usize> {
        let Some(Tape { events, calls, fault, .. }) = self.tape.as_mut().filter(|_| self.marks.is_none()) else {
            return Ok(bytes);
        };
        let half = (bytes > 1).then_some(bytes as u64 / 2);
        calls.push((
            FallibleCall { events: events.len(), what: what(), site: None, space, half, has_succeeded: true },
            caller,
        ));
        match fault.filter(|fault| fault.strikes(calls.len(), |call| calls[call - 1].0.space)) {
            None => Ok(bytes),
            Some(fault) if fault.shortens(calls.len()) => Ok(bytes / 2),
            Some(CallFault { kind: FaultKind::Io, .. }) => Err(io::Error::other("input/output error")),
            Some(_) => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    fn record(&mut self, event: impl FnOnce(usize) -> Event, caller: Caller) {
        if let Some(Tape { events, stacks, .. }) = &mut self.tape {
            events.push((event(events.len()), caller));
            stacks.iter_mut().for_each(|stacks| stacks.push(Backtrace::new_unresolved()));
        }
    }
}

impl Tape {
    pub fn failing(fault: Option<CallFault>) -> Self {
        Self { fault, ..Self::default() }
    }

    pub fn with_stacks() -> Self {
        Self { stacks: Some(Vec::new()), ..Self::default() }
    }

    pub fn has_operations(&self) -> bool {
        self.events.iter().any(|(event, _)| matches!(event, Event::Operation(_)))
    }

    /// Adds it to a stream whose end is where it began.
    pub fn append_to(&self, stream: &mut Stream) {
        let first = stream.events.len();
        stream.base = stream.base.iter().chain(&self.made).cloned().collect();
        for (event, caller) in &self.events {
            let frame = Frame { file: Some(caller.file().into()), line: Some(caller.line()), ..Frame::default() };
            let site = stream.sites.add(Site { thread: 0, thread_name: String::new(), frames: vec![frame] });
            stream.sites.of_events.insert(stream.events.len(), site);
            stream.events.push(event.clone());
            if let Some(Event::Barrier(barrier)) = stream.events.last_mut() {
                barrier.called_after += first;
            }
        }
    }
}
