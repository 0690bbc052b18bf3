//! Notes a run in the store before it records, so that an earlier result cannot pass for it.
//!
//! A new name that the user did not choose is noted only once its run has been recorded. A slip in a script's or a
//! program's name gives a name of its own, which the corrected command would never clear.

use super::{backend::PoolJudges, catalog::read_if_any, request::Request, session::Session};
use crate::judge::Stop;
use crate::pipeline::{PendingJob, Pipeline, StreamJob};
use crate::store::{Attempt, Store};
use anyhow::{Result, anyhow};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The names that a store has results under, each with whether it is a race's. None if it is empty.
type Held = Option<BTreeSet<(String, bool)>>;

fn held(path: &Path) -> Result<Held> {
    let Some(store) = read_if_any(path)? else { return Ok(None) };
    let streams = store.names()?.into_iter().map(|(name, _)| (name, false));
    Ok(Some(streams.chain(store.races()?.into_iter().map(|race| (race.name, true))).collect()))
}

/// An attempt, which may not be in its store yet.
pub(super) struct Begun {
    attempt: Attempt,
    pub store: PathBuf,
    is_noted: bool,
}

impl Begun {
    fn new(name: String, race: bool, is_chosen: bool, held: &Held, store: &Path) -> Result<Self> {
        let is_due = is_chosen || held.as_ref().is_some_and(|held| held.contains(&(name.clone(), race)));
        let mut begun = Self { attempt: Attempt::new(name, race), store: store.into(), is_noted: false };
        is_due.then(|| begun.noted()).transpose()?;
        Ok(begun)
    }

    pub fn noted(&mut self) -> Result<Attempt> {
        if !std::mem::replace(&mut self.is_noted, true) {
            self.attempt.keep(&self.store)?;
        }
        Ok(self.attempt.clone())
    }

    pub fn during<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = work(&mut self);
        if let Err(error) = &result
            && self.attempt.stands(&self.store).unwrap_or(false)
        {
            // It stands without its reason too, and the first error is the one to tell.
            self.attempt.failed(format!("{error:#}")).keep(&self.store).ok();
        }
        result
    }

    fn job(&mut self, request: &Request, judges: &PoolJudges, stop: &Stop) -> Result<StreamJob> {
        let job = request.prepare(judges, stop)?;
        Ok(StreamJob { attempt: (!request.is_demo).then(|| self.noted()).transpose()?, ..job })
    }
}

impl Request {
    /// The stream is recorded before the store is locked, so that another tearline can write meanwhile.
    pub fn start(&self, session: &mut Session, stop: &Stop) -> Result<(Arc<Store>, Pipeline)> {
        or_refused(self.validate(), self.name.as_deref(), false, session.path())?;
        self.begin(self.name(), false, session.path())?.during(|begun| {
            let job = begun.job(self, &PoolJudges::default(), stop)?;
            session.start(vec![PendingJob { name: job.name.clone(), record: Box::new(|_| Ok(job)) }])
        })
    }

    /// A mistyped file makes no store.
    pub(super) fn begin(&self, name: String, race: bool, store: &Path) -> Result<Begun> {
        let held = held(store)?;
        let is_chosen = self.name.is_some() && (held.is_some() || self.has_its_files());
        Begun::new(name, race, is_chosen, &held, store)
    }
}

/// Options that are refused are an attempt too, if they name one and there is a store.
pub fn or_refused<T>(options: Result<T>, name: Option<&str>, race: bool, store: &Path) -> Result<T> {
    match (options, name) {
        (Err(error), Some(name)) if held(store).is_ok_and(|held| held.is_some()) => {
            Begun::new(name.into(), race, true, &None, store)?.during(|_| Err(error))
        }
        (options, _) => options,
    }
}

/// The streams of a refused suite are not known, so the file stands for them until it can be read.
pub fn or_refused_suite<T>(streams: Result<T>, file: &Path, store: &Path) -> Result<T> {
    let Ok(file) = file.canonicalize() else { return streams };
    let name = format!("suite {}", file.display());
    let streams = or_refused(streams, Some(&name), false, store)?;
    Attempt::clear(store, &name, false)?;
    Ok(streams)
}

/// All are noted now, since some may never get their turn. One that cannot be noted fails when its turn comes.
pub(super) fn sources(requests: Vec<Request>, judges: &Arc<PoolJudges>, store: &Path) -> Vec<PendingJob> {
    let held = held(store);
    let source = |request: Request| {
        let (name, judges) = (request.name(), judges.clone());
        let held = held.as_ref().map_err(|error| anyhow!("{error:#}"));
        let begun = held.and_then(|held| Begun::new(name.clone(), false, request.name.is_some(), held, store));
        let record = move |stop: &_| begun?.during(|begun| begun.job(&request, &judges, stop));
        PendingJob { name, record: Box::new(|stop| record(stop).map_err(|error| format!("{error:#}"))) }
    };
    requests.into_iter().map(source).collect()
}
