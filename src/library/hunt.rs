//! Goes through a test's streams, up to the first that does not pass.

use super::address::Address;
use super::closures::Purpose;
use super::course::{Course, Run, State};
use super::judge::ClosureJudge;
use super::session::{Caller, Tape};
use crate::model::{CallFault, Count, Inode, PreparedSegment, TooLarge, decimal};
use crate::search::{Driver, Judge, Searched, Stop};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(super) enum Trouble {
    /// The stream has red states, or unjudged ones within its bound.
    In(Box<Course>, Box<Searched>),
    /// Something that was asked for is unjudged, for this reason.
    Unjudged(String),
    /// A state that was replayed is red, for this reason.
    Replayed(String),
    Hangs(Address),
}

impl From<TooLarge> for Trouble {
    fn from(error: TooLarge) -> Self {
        Self::Unjudged(error.to_string())
    }
}

/// What it takes to run the workload again.
pub(super) struct Usual {
    pub course: Course,
    pub run: Run,
    pub base: Arc<[Inode]>,
    pub took: Duration,
    pub caller: Caller,
}

fn drive(course: &Course, judge: &Arc<ClosureJudge>, stop: &Stop) -> Result<Searched, Trouble> {
    let mut driver = Driver::default();
    driver.bound = course.bound;
    let searched = driver.judge(&(judge.clone() as Arc<dyn Judge>), &course.plan, stop);
    match judge.of_recoveries.as_ref().and_then(|trouble| trouble.lock().take()) {
        Some(trouble) => Err(trouble),
        None => searched.map_err(|error| Trouble::Unjudged(error.to_string())),
    }
}

pub(super) fn passed(course: &Course, searched: Searched) -> Result<(), Trouble> {
    let passes = searched.is_covered && searched.totals.red == Count::ZERO;
    if passes { Ok(()) } else { Err(Trouble::In(course.clone().into(), searched.into())) }
}

/// Every state of a stream, and then every crash that may follow.
pub(super) fn hunt(course: &Course, stop: &Stop) -> Result<(), Trouble> {
    passed(course, drive(course, &ClosureJudge::new(course.clone(), false), stop)?)?;
    later_crashes(course, stop)
}

pub(super) fn later_crashes(course: &Course, stop: &Stop) -> Result<(), Trouble> {
    if course.crashes_left == 0 {
        return Ok(());
    }
    let unfinished = || Trouble::Unjudged("the budget ran out among the crashes during recovery".into());
    drive(course, &ClosureJudge::new(course.clone(), true), stop)?.is_covered.then_some(()).ok_or_else(unfinished)?;
    let kills = course.plan.segments.iter().flat_map(|segment| course.plan.kills(segment));
    for (events, _) in kills.filter(|(events, _)| *events > course.start) {
        (!stop.requested()).then_some(()).ok_or_else(unfinished)?;
        course.after_kill(events)?.iter().try_for_each(|sequel| hunt(sequel, stop))?;
    }
    Ok(())
}

impl Usual {
    /// The states of the workload's own stream. Also gives whether the judge ever read what the workload changes.
    pub fn search(&self, stop: &Stop) -> Result<(Searched, bool), Trouble> {
        let judge = ClosureJudge::new(self.course.clone(), false);
        Ok((drive(&self.course, &judge, stop)?, judge.has_looked.load(Ordering::Relaxed)))
    }

    pub fn failed_calls(&self, stop: &Stop) -> Result<(), Trouble> {
        let (again, promises) = (self.run_again(None), &self.course.promises);
        let twin = Course::first(self.course.closures(), &self.base, &again)?;
        let [ours, theirs] = [promises, &twin.promises].map(|it| it.version(it.last()));
        if again.tape.calls.len() != self.run.tape.calls.len() || ours.dump.is_some() && !ours.shows_as(theirs) {
            return Err(Trouble::Unjudged("a second run of the workload differs, so no call can be failed".into()));
        }
        let mut seen = FxHashSet::default();
        for fault in self.faults() {
            if stop.requested() {
                return Err(Trouble::Unjudged(format!("the budget ran out at call {} of those to fail", fault.call)));
            }
            let course = self.failed(fault)?;
            if seen.insert(course.plan.identity) {
                hunt(&course, stop)?;
            }
        }
        Ok(())
    }

    fn faults(&self) -> impl Iterator<Item = CallFault> {
        self.run.tape.calls.iter().zip(1..).flat_map(|((call, _), number)| call.faults(number))
    }

    fn run_again(&self, fault: Option<CallFault>) -> Run {
        let closures = self.course.closures();
        let address = fault.map(|fault| self.course.address.after(fault)).unwrap_or_default();
        let run = || Run::new(closures, &self.base, Tape::failing(fault), self.caller);
        closures.watch.during(address, closures.options.timeout.max(self.took * 10), run)
    }

    fn failed(&self, fault: CallFault) -> Result<Course, Trouble> {
        let run = self.run_again(Some(fault));
        let [ours, usual] = [&run, &self.run].map(|run| run.tape.calls.get(fault.call - 1).map(|(it, _)| &it.what));
        match ours == usual {
            true => Ok(self.course.after_failure(&self.base, &run, fault)?),
            false => Err(Trouble::Unjudged(format!("the workload's call {} is not the same in each run", fault.call))),
        }
    }

    /// Runs one state on this thread, and gives what is wrong with it. None if there is no such state.
    pub fn replay(&self, address: &str) -> Option<Option<String>> {
        let (mut course, mut steps) = (self.course.clone(), address.split('/').peekable());
        if let Some(fault) = steps.peek().and_then(|step| CallFault::parse(step)) {
            course = self.failed(self.faults().find(|known| *known == fault)?).ok()?;
            steps.next();
        }
        while let Some(step) = steps.next() {
            if let Some(events) = step.strip_prefix("kill-") {
                let events = events.parse().ok().filter(|it| (1..=course.plan.stream.events.len()).contains(it))?;
                course = (course.crashes_left > 0).then(|| course.after_kill(events))?.ok()??;
                continue;
            }
            let (number, marks) = step.split_once("-mark-").map_or((step, None), |(state, marks)| (state, Some(marks)));
            let number = decimal::parse(number)?;
            let segment = course.plan.locate(&number)?;
            let prepared = PreparedSegment::new(course.plan.clone(), segment.index);
            let state = State { mask: &prepared.radices.mask(&(number - &segment.first)), prepared: &prepared };
            if steps.peek().is_none() {
                return Some(course.complaint(&state, Purpose::Replay));
            }
            let marks = match marks {
                Some(marks) => Some(course.earlier_marks(&state).find(|it| marks.parse() == Ok(*it))?),
                None => None,
            };
            course = (course.crashes_left > 0).then(|| course.after_power_cut(&state, marks))?.ok()?.0?;
        }
        Some(None)
    }
}
