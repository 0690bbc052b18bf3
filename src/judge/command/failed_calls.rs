//! `--fail-calls`. The program runs again for each way in which each call can fail, and each distinct stream is judged.
//!
//! If one has a red state, or the program hangs, the red goes to the state that has the image of that call's moment.

use super::course::Course;
use super::legal::LegalVersions;
use super::runner::ExecutionError;
use super::sequel::{SequelJudge, SequelOutcome};
use super::{CommandJudge, HANGS, MISHANDLED};
use crate::judge::outside::look_at;
use crate::model::{Bits, CallFault, Count, Digest, FallibleCall, Frame, Mask, Plan, Stream};
use crate::ptrace::TraceError;
use crate::record::program::recorder::FailingCalls;
use crate::record::program::{PreparedProgram, ProgramError, stacks};
use crate::record::{Origin, ProgramFacts};
use crate::scheduler::{Ending, Input, Run, RunOptions};
use crate::search::failed_marks::{self, Held, Marks};
use crate::search::{Evidence, Profile, Stop};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// Whoever judges a stream holds its lock meanwhile.
type OutcomeSlot = Mutex<Option<Arc<SequelOutcome>>>;

/// A run hangs if it takes this many times the usual run's steps, and this many more.
const STEPS_FACTOR: u64 = 10;
const STEPS_MORE: u64 = 100_000;

/// How many of the last lines of the program's standard error are quoted.
const ERROR_LINES: usize = 4;

/// In a state's output, it parts what the program did from what the commands said.
pub const THEN_A_CRASH: &str = "Then, after a crash:";

pub(super) struct FailedCalls {
    program: PreparedProgram,
    /// The run in which nothing fails, and its calls, each with where it is made.
    pub usual: Run,
    calls: Vec<(FallibleCall, Option<String>)>,
    /// By segment, each with the state of its moment.
    pub faults: BTreeMap<usize, Vec<(CallFault, Mask)>>,
    /// Whether the stream has a red state with no failed call, once that is known.
    is_red_anyway: Mutex<Option<bool>>,
    /// By the stream and what it is held to.
    outcomes: Mutex<BTreeMap<Digest, Arc<OutcomeSlot>>>,
}

/// What the judge of a run with a failed call must know besides the stream.
#[derive(Clone, Debug)]
pub struct FailedRun {
    pub(super) held: Vec<Held>,
    /// How many events precede the failure.
    start: usize,
    /// What failed, and how the program ended.
    pub story: String,
}

/// A fault that the program gets wrong.
pub(super) struct Mishandling {
    pub bits: Bits,
    pub output: String,
}

/// The stream of a run with a failed call, unless that hangs.
struct Played {
    stream: Option<Stream>,
    run: FailedRun,
    evidence: Evidence,
}

fn failure(error: ProgramError) -> ExecutionError {
    match error {
        ProgramError::Trace(error @ TraceError::Stopped) => error.into(),
        error => ExecutionError::FailedCall(error.to_string()),
    }
}

impl FailedCalls {
    /// Runs the program once more, to list its calls.
    fn list(judge: &CommandJudge, stop: &Stop) -> Result<Self, ExecutionError> {
        let lacks = |what: &str| ExecutionError::FailedCall(what.into());
        let command = judge.runner.commands.program.as_deref();
        let command = command.ok_or_else(|| lacks("the program is not run again from an import; give its command"))?;
        let program = PreparedProgram::of(command.clone(), &judge.plan.stream, &judge.origin);
        let options = RunOptions { steps: false, ..RunOptions::default() };
        let (stream, usual, listed) =
            program.play_failing(FailingCalls::default(), options, &|| stop.requested()).map_err(failure)?;
        if stream.digest() != judge.plan.stream.digest() || usual.met_outsider {
            return Err(lacks(
                "the program does not do the same again. It has changed, or it needs a process that --setup leaves, \
                 or a file that it changes through --share",
            ));
        }
        let mut faults = BTreeMap::<_, Vec<_>>::new();
        for (number, call) in (1..).zip(&listed.calls) {
            let (segment, mask) = judge.plan.state_after(call.events);
            faults.entry(segment).or_default().extend(call.faults(number).into_iter().map(|it| (it, mask.clone())));
        }
        // The first that is red is the one told, so those that fail the fewest calls go first.
        let reach = |fault: &CallFault| fault.lasts.then_some(Reverse(fault.call));
        faults.values_mut().for_each(|faults| faults.sort_by_key(|(fault, _)| reach(fault)));
        let place = |call: &FallibleCall| {
            stream
                .sites
                .get(call.site?)?
                .own_frame()
                .filter(|it| it.line.is_some() || it.function.is_some())
                .map(Frame::place)
        };
        let calls = listed.calls.iter().map(|call| (call.clone(), place(call))).collect();
        Ok(Self { program, usual, calls, faults, is_red_anyway: Default::default(), outcomes: Default::default() })
    }

    /// How many calls can fail, and in how many ways in all.
    pub fn counts(&self) -> (usize, usize) {
        (self.calls.iter().filter(|(call, _)| call.has_succeeded).count(), self.faults.values().map(Vec::len).sum())
    }

    /// Such as "`sync t` at save.c:12 fails with EIO".
    pub fn in_words(&self, fault: CallFault) -> String {
        let (call, place) = &self.calls[fault.call - 1];
        let at = place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("`{}`{at} {}", call.what, fault.in_words())
    }

    fn play(
        &self,
        judge: &CommandJudge,
        fault: CallFault,
        stacks_too: bool,
        stop: &Stop,
    ) -> Result<Played, ExecutionError> {
        let _shared = judge.runner.machine.read();
        let (call, _) = &self.calls[fault.call - 1];
        let max_steps = Some(self.usual.step_count * STEPS_FACTOR + STEPS_MORE);
        let options = RunOptions { steps: false, stacks: stacks_too, max_steps, ..RunOptions::default() };
        let (stream, run, failed) = self
            .program
            .play_failing(FailingCalls::with(fault, call), options, &|| stop.requested())
            .map_err(failure)?;
        let evidence = self.further_inputs(&run)?;
        let is_same_call = failed.calls.get(fault.call - 1).is_some_and(|it| it.what == call.what);
        let differs = || ExecutionError::FailedCall("the program does not come to that call again".into());
        let start = failed.failed_at.filter(|_| is_same_call).ok_or_else(differs)?;

        let are_declared = judge.origin.program_facts().is_some_and(|facts: &ProgramFacts| facts.has_declared_marks);
        let usual = Marks { texts: &Vec::from_iter(judge.plan.stream.marks()), are_declared };
        let before = stream.marks_in(start);
        let held = failed_marks::held(usual, &Vec::from_iter(stream.marks()), before);
        let hangs = !matches!(run.ending, Ending::Exit(_));
        let errors: Vec<_> = run.stderr.text.lines().map(String::from).collect();
        let lines =
            if hangs { stacks(&run, &stream.sites) } else { errors[errors.len().saturating_sub(ERROR_LINES)..].into() };
        let story = format!("When {}, the program {}.", self.in_words(fault), run.ending);
        let story = [story].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
        Ok(Played { stream: (!hangs).then_some(stream), run: FailedRun { held, start, story }, evidence })
    }

    /// The outside files that a run uses only when a call fails.
    fn further_inputs(&self, run: &Run) -> Result<Evidence, ExecutionError> {
        let contents = |input: &Input| if let Input::File { contents, .. } = input { *contents } else { None };
        let mut evidence = Evidence::default();
        for (path, input) in run.inputs.iter().filter(|(path, input)| self.usual.inputs.get(*path) != Some(input)) {
            if self.usual.inputs.get(path).and_then(contents).zip(contents(input)).is_some_and(|(was, is)| was != is) {
                return Err(ExecutionError::Changed(path.into()));
            }
            evidence.outside.insert(look_at(Path::new(path), matches!(input, Input::Directory(Some(_)))).file);
        }
        Ok(evidence)
    }
}

impl CommandJudge {
    /// None unless calls are to fail in this stream.
    pub(super) fn failed_calls(&self, stop: &Stop) -> Result<Option<Arc<FailedCalls>>, ExecutionError> {
        let mut known = self.failed_calls.lock();
        if known.is_none() && self.runner.commands.fail_calls && self.usual.is_none() {
            *known = Some(Arc::new(FailedCalls::list(self, stop)?));
        }
        Ok(known.clone())
    }

    /// A bug that needs no failed call would be found again after each, and be blamed on it.
    pub(super) fn ensure_passes_anyway(
        self: &Arc<Self>,
        calls: &FailedCalls,
        stop: &Stop,
    ) -> Result<u64, ExecutionError> {
        let mut known = calls.is_red_anyway.lock();
        let mut executions = 0;
        // A judge that only examines one state has not been vetted.
        if known.is_none() && self.runner.watch.changes().is_some() {
            let searched = SequelJudge::of_course(self.clone(), self.first.clone(), self.profile.lanes).until_red(stop);
            let searched = searched.map_err(|error| ExecutionError::FailedCall(error.to_string()))?;
            if stop.requested() {
                return Err(TraceError::Stopped.into());
            }
            (*known, executions) = (Some(searched.totals.red != Count::ZERO), searched.executions);
        }
        if *known == Some(true) { Err(ExecutionError::RedAnyway) } else { Ok(executions) }
    }

    /// Runs the program with a fault, and judges its stream up to the first red state. Also gives the executions.
    pub(super) fn judge_fault(
        self: &Arc<Self>,
        calls: &FailedCalls,
        fault: CallFault,
        evidence: &mut Evidence,
        stop: &Stop,
    ) -> Result<(Option<Mishandling>, u64), ExecutionError> {
        let Played { stream, run, evidence: inputs } = calls.play(self, fault, false, stop)?;
        evidence.add(&inputs);
        let Some(stream) = stream else {
            return Ok((Some(Mishandling { bits: Bits::only(HANGS), output: run.story }), 1));
        };
        if stream.digest() == self.plan.stream.digest() {
            return Ok((None, 1));
        }
        let slot = calls.outcomes.lock().entry(Digest::of(&(stream.digest(), &run.held))).or_default().clone();
        let (mut slot, mut executions) = (slot.lock(), 0);
        let outcome = match &*slot {
            Some(outcome) => outcome,
            None => {
                let unjudged = |why| ExecutionError::FailedCall(format!("when {}: {why}", calls.in_words(fault)));
                let plan = Plan::new(stream, self.plan.model).map_err(|error| unjudged(error.to_string()))?;
                let judge = Arc::new(self.of_failed_run(Arc::new(plan), &run, true));
                let outcome;
                (outcome, executions) =
                    SequelJudge::of_course(judge.clone(), judge.first.clone(), 1).outcome(unjudged, stop)?;
                slot.insert(Arc::new(outcome))
            }
        };
        evidence.add(&outcome.evidence);
        let output = |red: &String| format!("{}\n{THEN_A_CRASH}\n{red}", run.story);
        Ok((
            outcome.red.as_ref().map(|red| Mishandling { bits: Bits::only(MISHANDLED), output: output(red) }),
            executions + 1,
        ))
    }

    /// The stream of the run with a fault, with its sites.
    pub(super) fn record_failed_run(
        &self,
        fault: CallFault,
        stop: &Stop,
    ) -> Result<Option<(Stream, FailedRun)>, ExecutionError> {
        let has_it = |calls: &Arc<FailedCalls>| calls.faults.values().flatten().any(|(known, _)| *known == fault);
        let Some(calls) = self.failed_calls(stop)?.filter(has_it) else { return Ok(None) };
        match calls.play(self, fault, true, stop)? {
            Played { stream: Some(stream), run, .. } => Ok(Some((stream, run))),
            Played { run, .. } => Err(ExecutionError::Hangs(run.story)),
        }
    }

    /// The same commands, held to this stream's versions for as long as the run's marks are this one's.
    pub fn of_failed_run(self: &Arc<Self>, plan: Arc<Plan>, run: &FailedRun, is_inner: bool) -> Self {
        let first = Course::first(plan.clone(), true, self.runner.commands.later_crashes);
        Self {
            runner: self.runner.clone(),
            profile: Profile::clone(&self.profile),
            parts: Default::default(),
            notes: Vec::new(),
            first: Arc::new(Course { start: run.start, is_inner, ..first }),
            versions: LegalVersions::new(&plan.stream, &Origin::Program),
            trees: Default::default(),
            usual: Some((self.clone(), run.held.clone())),
            origin: self.origin.clone(),
            plan,
            changes: Vec::new(),
            crash_free: Default::default(),
            is_cut_short: false,
            repeats: self.repeats.clone(),
            reads_marks: false.into(),
            failed_calls: Default::default(),
        }
    }
}
