//! Judges a stream with barriers added, in a store of its own that is then thrown away.

use super::{
    ExplainError,
    diagnosis::diagnose,
    fix::{Fix, Mended},
};
use crate::judge::{Adapters, Judge, Stop, command::Commands, reference::Reference};
use crate::model::{Count, Digest, Plan, Totals};
use crate::pipeline::{Limits, PendingJob, Pipeline, StreamJob};
use crate::record::Origin;
use crate::store::{Status, Store};
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

const POLL: Duration = Duration::from_millis(10);

pub struct Trial<'a> {
    pub plan: &'a Plan,
    pub origin: &'a Origin,
    /// The pool has none.
    pub commands: Option<Commands>,
    /// The stream has unjudged states, so the barriers may not be enough, and are best added to at the first red.
    pub partial: bool,
    pub budget: Duration,
    pub stop: &'a Stop,
}

pub struct Proved {
    /// The barriers that were judged, in stream order.
    pub fixes: Vec<Fix>,
    /// Of the stream with them.
    pub totals: Totals,
    /// Every state is judged, and no barrier could remove any that is still red.
    pub settled: bool,
    pub executions: u64,
    /// Of the judge that gave the totals, if it came to any state.
    pub version: Option<Digest>,
}

impl Trial<'_> {
    /// States that were unjudged before may turn out red. Each that a barrier can remove adds one, and the judging
    /// starts again. That ends, since a barrier is only ever dropped for an earlier one.
    pub fn prove(&self, mut fixes: Vec<Fix>) -> Result<Proved, ExplainError> {
        let deadline = Instant::now() + self.budget;
        let scratch = tempfile::Builder::new().prefix("tearline-proof-").tempdir()?;
        let store = Arc::new(Store::open(scratch.path())?);
        let (mut fail_fast, mut executions) = (self.partial, 0);
        loop {
            let mended = Mended::new(&self.plan.stream, self.origin, &fixes);
            let plan = Arc::new(Plan::new(mended.stream.clone(), self.plan.model)?);
            let Some(status) = self.judge(&store, &plan, &mended.origin, fail_fast, deadline)? else {
                return Ok(Proved {
                    fixes,
                    totals: Totals::unjudged_only(plan.states.clone()),
                    settled: false,
                    executions,
                    version: None,
                });
            };
            executions += status.entry.effort.executions;
            let (totals, version) = (status.entry.totals.clone(), Some(status.entry.profile.version));
            let more = match diagnose(&store, &status, &plan, None, self.stop) {
                Err(ExplainError::Stopped) => return Ok(Proved { fixes, totals, settled: false, executions, version }),
                diagnosis => diagnosis?.fixes,
            };
            let whole = totals.unjudged() == Count::ZERO;
            let cut_short = fail_fast && !whole && totals.red != Count::ZERO;
            if self.is_over(deadline) || more.is_empty() && !cut_short {
                return Ok(Proved { fixes, totals, settled: whole && more.is_empty(), executions, version });
            }
            fail_fast &= !more.is_empty();
            let more: Vec<_> = more.iter().map(|fix| mended.in_original(fix)).collect();
            fixes.retain(|fix| !more.iter().any(|earlier| earlier.does_for(fix)));
            fixes.extend(more);
            fixes.sort_by_key(|fix| (fix.before, fix.after));
        }
    }

    fn is_over(&self, deadline: Instant) -> bool {
        self.stop.requested() || Instant::now() >= deadline
    }

    /// None if it was stopped before it came to any state.
    fn judge(
        &self,
        store: &Arc<Store>,
        plan: &Arc<Plan>,
        origin: &Origin,
        fail_fast: bool,
        deadline: Instant,
    ) -> Result<Option<Arc<Status>>, ExplainError> {
        let (plan, origin, commands) = (plan.clone(), origin.clone(), self.commands.clone());
        let record = move |stop: &Stop| {
            let jobs = thread::available_parallelism().map_or(1, usize::from);
            let judge: Arc<dyn Judge> = match (&origin, commands.clone()) {
                (Origin::Pool(promises), _) => Arc::new(Reference::new(Arc::new(promises.clone()), true, jobs)),
                (_, Some(commands)) => {
                    let vetted = commands.vetted(Adapters::Here, &plan, &origin, jobs, true, stop);
                    vetted.map_err(|error| error.to_string())?.judge
                }
                (_, None) => return Err("the stream has no judge".into()),
            };
            Ok(StreamJob {
                commands,
                limits: Limits { fail_fast, ..Limits::default() },
                ..StreamJob::new(plan, origin, judge)
            })
        };
        let run = Pipeline::start(store.clone(), vec![PendingJob { name: String::new(), record: Box::new(record) }])?;
        while !self.is_over(deadline) && !run.snapshot().finished {
            thread::sleep(POLL);
        }
        run.cancel();
        let mut end = run.finish();
        match end.errors.pop() {
            Some((_, message)) => Err(ExplainError::Judge(message)),
            None => Ok(end.streams.pop()),
        }
    }
}
