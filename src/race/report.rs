//! A race's result and a run's description, with the keys that `--json` promises.

use super::notation::write_schedule;
use super::search::{OutcomeCounts, ScheduleOutcome, Shrunk};
use super::steps::{StepView, preemptions_in_words};
use crate::model::{Bound, Conclusion, Digest};
use crate::record::program::{RecordedRun, stacks};
use crate::scheduler::{Input, Preemption};
use crate::store::{RunEntry, StoredRun};
use crate::text::words::count;
use serde::Serialize;

const SEARCHED: &str = "Schedules are searched, not exhausted: one that was not tried may fail";

#[derive(Clone, Serialize)]
pub struct RaceReport {
    pub name: String,
    /// Never green: a race with no failure is bounded by the schedules that it tried.
    pub verdict: Conclusion,
    pub schedules: u64,
    pub failing: u64,
    pub unjudged: u64,
    pub distinct_traces: usize,
    pub seed: u32,
    pub endings: Vec<EndingCount>,
    /// With a judge, how many distinct streams there were, and how many are not judged to the end.
    pub streams: Option<usize>,
    pub unjudged_streams: Option<usize>,
    /// The shrunk failure: how it ends, and its schedule as a list, for `--schedule` and in words.
    pub failure: Option<String>,
    pub preemptions: Vec<Preemption>,
    pub schedule: Option<String>,
    pub preemptions_in_words: Vec<String>,
    pub passing_run: Option<Digest>,
    pub failing_run: Option<Digest>,
    pub red_stream: Option<Digest>,
    /// Each of the runs was played again, to the same trace.
    pub replayed: bool,
    #[serde(rename = "first_difference")]
    pub blame: Option<Blame>,
    /// Of a deadlock's threads, or of the one that span or took a fatal signal.
    pub stacks: Vec<String>,
    /// What the failing run printed, or else the judge that it fails.
    pub output: String,
    pub seconds: f64,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct EndingCount {
    /// It follows the words "the program".
    pub ending: String,
    pub verdict: Conclusion,
    pub schedules: u64,
}

/// Where the two runs part. One of them may have ended there.
#[derive(Clone, Serialize)]
pub struct Blame {
    pub step: usize,
    pub passing: Option<StepView>,
    pub failing: Option<StepView>,
}

impl Blame {
    pub(super) fn new(passing: &RecordedRun, failing: &RecordedRun) -> Option<Self> {
        let step = passing.run.first_difference(&failing.run)?;
        let [passing, failing] = [passing, failing].map(|it| StepView::new(&it.run, &it.recording.stream.sites, step));
        Some(Self { step, passing, failing })
    }
}

impl RaceReport {
    pub(super) fn new(name: String, census: &OutcomeCounts, asked: u64, seed: u32, in_vm: bool) -> Self {
        let schedules = census.count(|_| true);
        let failing = census.count(ScheduleOutcome::is_failure);
        let ending = |(outcome, schedules): &(ScheduleOutcome, u64)| {
            let verdict = match outcome {
                ScheduleOutcome::Passed => Conclusion::Green,
                ScheduleOutcome::Unjudged(_) => Conclusion::Incomplete,
                _ => Conclusion::Red,
            };
            EndingCount { ending: outcome.to_string(), verdict, schedules: *schedules }
        };
        let endings: Vec<_> = census.endings.iter().map(ending).collect();
        let least = if schedules < asked { Conclusion::Incomplete } else { Conclusion::Bounded };
        let early = (schedules < asked)
            .then(|| format!("The search stopped after {schedules} of {}.", count(asked, "schedule")));
        let unseen = match (in_vm, failing) {
            (true, _) => ", and no reordering of memory accesses is seen.",
            (false, 0) => ", and a race with no system call inside it cannot be seen. `race --vm` looks for those.",
            (false, _) => ", and a race with no system call inside it cannot be seen.",
        };
        Self {
            name,
            verdict: endings.iter().map(|ending| ending.verdict).fold(least, Conclusion::max),
            schedules,
            failing,
            unjudged: census.count(|outcome| matches!(outcome, ScheduleOutcome::Unjudged(_))),
            distinct_traces: census.distinct(),
            seed,
            endings,
            streams: None,
            unjudged_streams: None,
            failure: None,
            preemptions: Vec::new(),
            schedule: None,
            preemptions_in_words: Vec::new(),
            passing_run: None,
            failing_run: None,
            red_stream: None,
            replayed: false,
            blame: None,
            stacks: Vec::new(),
            output: String::new(),
            seconds: 0.0,
            notes: std::iter::once(format!("{SEARCHED}{unseen}")).chain(early).collect(),
        }
    }

    /// The verdict in a few words.
    pub fn headline(&self) -> String {
        let schedules = count(self.schedules, "schedule");
        match self.verdict {
            Conclusion::Red => format!("{} of {schedules} failed", self.failing),
            Conclusion::Incomplete => format!("incomplete, with no failure in {schedules}"),
            _ => format!("no failure in {schedules}"),
        }
    }

    pub(super) fn count_streams(&mut self, (streams, unjudged): (usize, usize), bound: Bound) {
        (self.streams, self.unjudged_streams) = (Some(streams), Some(unjudged));
        self.notes.extend(bound.is_set().then(|| format!("Of each stream, only {bound} were judged.")));
    }

    pub(super) fn set_failure(&mut self, Shrunk { tried, is_least }: &Shrunk) {
        (self.failure, self.schedule) = (Some(tried.outcome.to_string()), Some(write_schedule(&tried.preemptions)));
        self.preemptions = tried.preemptions.clone();
        self.notes.extend((!is_least).then(|| "Shrinking stopped early, so fewer preemptions may do.".into()));
    }

    /// Counts a schedule that passed, and then failed when it was played again, as a failure.
    pub(super) fn overturn_pass(&mut self, shrunk: &Shrunk) {
        let ending = shrunk.tried.outcome.to_string();
        // A fork of a red run has its passes as incomplete.
        let passed = self.endings.iter_mut().min_by_key(|it| it.verdict);
        passed.into_iter().for_each(|it| it.schedules -= 1);
        self.endings.retain(|it| it.schedules > 0);
        (self.verdict, self.failing) = (Conclusion::Red, self.failing + 1);
        self.endings.push(EndingCount { ending, verdict: self.verdict, schedules: 1 });
        self.set_failure(shrunk);
    }

    pub(super) fn reword_passes(&mut self, words: &str, verdict: Conclusion) {
        for ending in self.endings.iter_mut().filter(|it| it.verdict == Conclusion::Green) {
            (ending.ending, ending.verdict, self.verdict) = (words.into(), verdict, self.verdict.max(verdict));
        }
    }

    pub(super) fn describe_failure(&mut self, RecordedRun { run, recording }: &RecordedRun, repeats: bool) {
        let sites = &recording.stream.sites;
        (self.stacks, self.output) = (stacks(run, sites), format!("{}{}", run.stdout.text, run.stderr.text));
        self.preemptions_in_words = if repeats { preemptions_in_words(run, sites) } else { Vec::new() };
    }

    pub(super) fn name_runs<'a>(&mut self, entries: impl Iterator<Item = &'a RunEntry>) {
        for entry in entries {
            *(if entry.failed { &mut self.failing_run } else { &mut self.passing_run }) = Some(entry.id);
        }
    }
}

#[derive(Serialize)]
pub struct RunReport {
    pub run: Digest,
    pub name: String,
    pub ending: String,
    pub failed: bool,
    /// The shell command that makes it again.
    pub command: String,
    pub steps: u64,
    pub threads: usize,
    pub preemptions: Vec<Preemption>,
    pub schedule: String,
    pub preemptions_in_words: Vec<String>,
    pub trace: Digest,
    pub stdout_sha256: Digest,
    pub stderr_sha256: Digest,
    pub stream_sha256: Digest,
    /// The files that it read outside its folder.
    pub inputs: Vec<InputFile>,
    pub inputs_packed: bool,
    pub stream: Option<Digest>,
    pub peer: Option<Digest>,
    pub stacks: Vec<String>,
    pub output: String,
    pub imported: bool,
    pub commands_allowed: bool,
    /// What a replay starts.
    pub commands: Vec<String>,
}

#[derive(Serialize)]
pub struct InputFile {
    pub path: String,
    pub sha256: Digest,
}

impl StoredRun {
    pub fn report(&self) -> RunReport {
        let (entry, run, stream) = (&self.entry, &self.run, &self.recording.stream);
        let inputs = run.inputs.iter().filter_map(|(path, input)| match input {
            Input::File { contents, .. } => {
                Some(InputFile { path: path.to_string_lossy().into(), sha256: (*contents)? })
            }
            _ => None,
        });
        RunReport {
            run: entry.id,
            name: entry.name.clone(),
            ending: entry.outcome.clone(),
            failed: entry.failed,
            command: entry.command.clone(),
            steps: run.step_count,
            threads: run.threads.len(),
            preemptions: run.preemptions.clone(),
            schedule: write_schedule(&run.preemptions),
            preemptions_in_words: preemptions_in_words(run, &stream.sites),
            trace: run.trace,
            stdout_sha256: run.stdout.digest,
            stderr_sha256: run.stderr.digest,
            stream_sha256: stream.digest(),
            inputs: inputs.collect(),
            inputs_packed: entry.packed,
            stream: entry.stream,
            peer: entry.peer,
            stacks: stacks(run, &stream.sites),
            output: format!("{}{}", run.stdout.text, run.stderr.text),
            imported: entry.imported,
            commands_allowed: self.may_run(),
            commands: self.command_lines(),
        }
    }
}
