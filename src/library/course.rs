//! One stream of a test: the workload's, that of a run in which a call fails, or that of a recovery.

use super::address::Address;
use super::closures::{Closures, Execution, Purpose};
use super::promises::Promises;
use super::session::{Caller, Session, Tape};
use super::watch::{Failure, caught};
use crate::model::{Bound, CallFault, Image, Inode, Leaf, Plan, PreparedSegment, Query, Stream, TooLarge};
use crate::search::failed_marks::{self, Marks};
use crate::search::{NamedQuery, VaryingRanges};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Course {
    pub plan: Arc<Plan>,
    pub varying: Arc<VaryingRanges>,
    pub promises: Arc<Promises>,
    pub address: Address,
    /// What came before it, a sentence each.
    pub story: Vec<String>,
    /// It leaves out the states that an earlier stream has.
    pub bound: Bound,
    /// Its first event that no earlier stream has.
    pub start: usize,
    /// For a recovery, how many marks came before the first crash.
    crashed_after: Option<usize>,
    /// How many crashes may follow one in this stream.
    pub crashes_left: u32,
    /// Set if it is judged for the sake of an earlier stream's state, whose class rests on all that is asked here.
    pub gathered: Option<Arc<Mutex<Gathered>>>,
}

#[derive(Default)]
pub(super) struct Gathered {
    pub queries: Vec<NamedQuery>,
    seen: FxHashSet<Query>,
}

/// One run of the workload.
pub(super) struct Run {
    pub tape: Tape,
    pub ended: Result<(), Failure>,
}

impl Run {
    /// To end well is a promise, which is put down to `caller`.
    pub fn new(closures: &Closures, base: &Arc<[Inode]>, tape: Tape, caller: Caller) -> Self {
        let is_quiet = tape.stacks.is_none();
        let session = Session::new(Image::new(base.clone()), None, Some(tape));
        let ended = caught(is_quiet, || (closures.workload)(session.clone()));
        if ended.is_ok() {
            session.mark("exit", caller);
        }
        Self { tape: session.close().1.unwrap_or_default(), ended }
    }

    fn plan(&self, closures: &Closures, base: &Arc<[Inode]>) -> Result<Arc<Plan>, TooLarge> {
        let mut stream = Stream::new(base.clone());
        self.tape.append_to(&mut stream);
        Plan::new(stream, closures.options.model).map(Arc::new)
    }
}

impl Course {
    pub fn first(closures: &Arc<Closures>, base: &Arc<[Inode]>, run: &Run) -> Result<Self, TooLarge> {
        let plan = run.plan(closures, base)?;
        Ok(Self {
            varying: VaryingRanges::new(&plan.stream).into(),
            promises: Promises::new(closures.clone(), plan.clone(), true, None).into(),
            plan,
            address: Address::default(),
            story: Vec::new(),
            bound: closures.options.bound,
            start: 0,
            crashed_after: None,
            crashes_left: closures.options.crashes - 1,
            gathered: None,
        })
    }

    pub fn closures(&self) -> &Arc<Closures> {
        &self.promises.closures
    }

    pub fn with_plan(&self, plan: Arc<Plan>) -> Self {
        Self { varying: VaryingRanges::new(&plan.stream).into(), plan, ..self.clone() }
    }

    /// The stream of a run in which this fault has struck.
    pub fn after_failure(&self, base: &Arc<[Inode]>, run: &Run, fault: CallFault) -> Result<Self, TooLarge> {
        let (plan, (call, caller)) = (run.plan(self.closures(), base)?, &run.tape.calls[fault.call - 1]);
        let before = plan.stream.marks_in(call.events);
        let usual = Marks { texts: &Vec::from_iter(self.plan.stream.marks()), are_declared: true };
        let held = failed_marks::held(usual, &Vec::from_iter(plan.stream.marks()), before);
        let usual = Some((self.promises.clone(), held));
        let ending = run.ended.as_ref().map_or_else(ToString::to_string, |()| "returns Ok".into());
        let call_at = format!("{} at {}:{}", call.what, caller.file(), caller.line());
        Ok(Self {
            promises: Promises::new(self.closures().clone(), plan.clone(), run.ended.is_ok(), usual).into(),
            address: self.address.after(fault),
            story: vec![format!("{call_at} {}, and the workload {ending}", fault.in_words())],
            bound: Bound { from_mark: Some(before), ..self.bound },
            start: call.events,
            ..self.with_plan(plan)
        })
    }

    /// The recovery from a state, unless that changes nothing, and what the recovery has asked.
    pub fn after_power_cut(
        &self,
        state: &State,
        earlier_marks: Option<usize>,
    ) -> Result<(Option<Self>, Vec<NamedQuery>), TooLarge> {
        let image = state.prepared.image(state.mask);
        let marks = self.marks(earlier_marks.unwrap_or(state.prepared.segment().marks));
        let address = self.address_of(state);
        let earlier = || Stream::new(image.files().map(|file| image.inode(file).clone()).collect());
        let (sequel, queries) = self.recover(image.clone(), earlier, marks, address.clone(), "power cut")?;
        let follow = |mut sequel: Self| {
            sequel.story.push(format!("a power cut leaves state {address}, and the recovery starts"));
            Self { address: address.after_power_cut(earlier_marks), gathered: Some(Arc::default()), ..sequel }
        };
        Ok((sequel.map(follow), queries))
    }

    /// The same once the process is killed after so many events. What it has not synced is still pending.
    pub fn after_kill(&self, events: usize) -> Result<Option<Self>, TooLarge> {
        let earlier = || {
            let mut earlier = self.plan.stream.clone();
            earlier.events.truncate(events);
            earlier.sites.of_events.split_off(&events);
            earlier
        };
        let marks = self.marks(self.plan.stream.marks_in(events));
        let address = self.address.after(format_args!("kill-{events}"));
        let (sequel, _) = self.recover(self.plan.crash_free(events), earlier, marks, address.clone(), "kill")?;
        Ok(sequel.map(|mut sequel| {
            let last = super::findings::event(&self.plan.stream, events - 1);
            sequel.story.push(format!("the process is killed after {last}, and the recovery starts"));
            Self { address, ..sequel }
        }))
    }

    fn recover(
        &self,
        image: Image,
        earlier: impl FnOnce() -> Stream,
        marks: usize,
        address: Address,
        crash: &'static str,
    ) -> Result<(Option<Self>, Vec<NamedQuery>), TooLarge> {
        let Execution { queries, tape, .. } = self.execute(image, marks, address, Purpose::Recovery);
        let Some(tape) = tape.filter(Tape::has_operations) else { return Ok((None, queries)) };
        let mut stream = earlier();
        stream.mark(crash);
        let (start, from_mark) = (stream.events.len(), Some(stream.marks().count()));
        tape.append_to(&mut stream);
        let sequel = Self {
            bound: Bound { from_mark, ..self.bound },
            start,
            crashed_after: Some(marks),
            crashes_left: self.crashes_left - 1,
            ..self.with_plan(Plan::new(stream, self.plan.model)?.into())
        };
        Ok((Some(sequel), queries))
    }

    /// How many of the workload's marks a crash is held to, where this stream has had `own` marks.
    fn marks(&self, own: usize) -> usize {
        self.crashed_after.unwrap_or(own)
    }

    pub fn address_of(&self, State { prepared, mask }: &State) -> Address {
        let state = Some((self.plan.clone(), prepared.segment().index, mask.to_vec()));
        Address { steps: self.address.steps.clone(), state }
    }

    fn execute(&self, image: Image, marks: usize, address: Address, purpose: Purpose) -> Execution {
        let execution = self.closures().execute((image, self.promises.first_marks(marks)), address, purpose);
        self.gather(&execution.queries);
        execution
    }

    /// Takes queries as they were asked, since what is fixed here may vary in the earlier stream.
    pub fn gather(&self, asked: &[NamedQuery]) {
        if let Some(gathered) = &self.gathered {
            let Gathered { queries, seen } = &mut *gathered.lock();
            queries.extend(asked.iter().filter(|(query, _)| seen.insert(query.clone())).cloned());
        }
    }

    /// Runs a state, as it is after so many of this stream's marks.
    pub fn judge(&self, state: &State, marks: usize, purpose: Purpose) -> Judged {
        let marks = self.marks(marks);
        let run = || self.execute(state.prepared.image(state.mask), marks, self.address_of(state), purpose);
        let execution = run();
        let mut leaf = self.promises.leaf(&execution.ending, marks);
        if execution.number.is_power_of_two()
            && purpose == Purpose::Verdict
            && self.promises.leaf(&run().ending, marks).is_red() != leaf.is_red()
        {
            leaf =
                Leaf::Unjudged("one state was both red and green, so the judge rests on more than the storage".into());
        }
        Judged { leaf, execution, marks }
    }

    /// State 0 may have been on disk, with nothing pending, while marks were given. If the judge asks for the marks, it
    /// must also pass with each of these earlier counts, and so must the recovery from it.
    pub fn earlier_marks(&self, state: &State) -> impl Iterator<Item = usize> {
        let has_them = self.crashed_after.is_none() && state.is_first();
        state.prepared.segment().earlier_marks().filter(move |_| has_them)
    }

    /// The first of those with which the state is red, or else unjudged.
    pub fn judge_earlier(&self, state: &State, purpose: Purpose) -> Option<Judged> {
        let judged = self.earlier_marks(state).map(|marks| self.judge(state, marks, purpose));
        judged.filter(|it| !it.passes()).min_by_key(|it| !it.leaf.is_red())
    }

    /// What is wrong with a state, in words.
    pub fn complaint(&self, state: &State, purpose: Purpose) -> Option<String> {
        let own = Some(self.judge(state, state.prepared.segment().marks, purpose)).filter(|judged| !judged.passes());
        let Judged { leaf, execution, marks } = own.or_else(|| self.judge_earlier(state, purpose))?;
        Some(if let Leaf::Unjudged(reason) = leaf { reason } else { self.promises.complaint(&execution.ending, marks) })
    }
}

pub(super) struct State<'a> {
    pub prepared: &'a PreparedSegment,
    pub mask: &'a [u32],
}

impl State<'_> {
    fn is_first(&self) -> bool {
        self.mask.iter().all(|value| *value == 0)
    }
}

pub(super) struct Judged {
    pub leaf: Leaf,
    pub execution: Execution,
    marks: usize,
}

impl Judged {
    pub fn passes(&self) -> bool {
        self.leaf.verdict().is_some_and(|verdict| !verdict.is_red())
    }
}
