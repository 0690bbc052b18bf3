//! Judges the states of a guest's disk. Its kernel mounts one of each class, and commands judge the tree that it shows.

mod segment;

use super::FreshVerdict;
use super::command::{CommandJudge, Commands, Learning, Tree};
use super::outside::changed_file;
use crate::model::{BitName, Count, CrashModel, Digest, Event, Plan, PreparedSegment, Segment};
use crate::record::Origin;
use crate::record::guest::{GuestFacts, Guests, Timing, Trouble, most_guests};
use crate::search::{
    Evidence, ExecutionCache, Judge, JudgeError, JudgeOptions, Note, Profile, ReadyJudge, SegmentJudge, Stop,
    VaryingRanges, WorkUnit,
};
use crate::vm::VmError;
use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use segment::{GuestSegment, Recovered};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A disk is recovered this long after its program has ended.
const DOWN_TIME: Duration = Duration::from_secs(2);

pub struct GuestJudge {
    guests: Guests,
    plan: Arc<Plan>,
    facts: Arc<GuestFacts>,
    profile: Profile,
    root: PathBuf,
    runs: Vec<RunJudge>,
    varying: VaryingRanges,
    mounts: ExecutionCache<Arc<Recovered>>,
    /// Trees are kept, and most of their data is alike.
    data: Mutex<FxHashSet<Bytes>>,
    left: Mutex<BTreeMap<(usize, usize, Digest), LeftTree>>,
}

/// The program's run under one timing.
struct RunJudge {
    /// Of the program's own calls.
    plan: Arc<Plan>,
    /// How many marks the earlier runs have.
    earlier_marks: usize,
    commands: Option<CommandJudge>,
}

/// A tree that the kernel left.
#[derive(Clone)]
pub struct LeftTree {
    pub timing: Timing,
    /// Of the program's calls in that run, and how many of its marks had come.
    pub plan: Arc<Plan>,
    pub marks: usize,
    pub tree: Tree,
    pub is_red: bool,
    /// A state of the disk that gives it.
    pub state: Count,
}

fn failure(error: VmError) -> JudgeError {
    match error {
        VmError::Lacking(_) => JudgeError::Fatal(error.to_string()),
        _ => JudgeError::Unjudged(error.to_string()),
    }
}

impl GuestJudge {
    /// It can examine states, and to judge them must be [vetted](Self::vet). The program's own calls get `model`.
    pub fn new(
        commands: &Commands,
        (plan, facts): (&Arc<Plan>, &Arc<GuestFacts>),
        model: CrashModel,
        options: JudgeOptions,
        stop: &Stop,
    ) -> Result<Self, JudgeError> {
        let unfit = |why: &str| JudgeError::Fatal(format!("the judge does not fit its recording: {why}"));
        let file_system = commands.file_system.as_ref().ok_or_else(|| unfit("it has no file system"))?;
        let start = facts.runs.first().ok_or_else(|| unfit("that has no run"))?.program.start;
        let setting = (&*commands.root, commands.timeout);
        let guests =
            Guests::new(file_system, setting, plan.model.sector_bytes, (facts.token, start), stop).map_err(failure)?;
        let lanes = options.jobs.clamp(1, most_guests());
        let (mut runs, mut earlier_marks) = (Vec::new(), 0);
        for run in &facts.runs {
            let plan =
                Arc::new(Plan::new(run.stream.clone(), model).map_err(|error| JudgeError::Fatal(error.to_string()))?);
            let origin = Origin::Enclosed(run.program.clone().into());
            let judge = commands.can_judge().then(|| CommandJudge::new(commands.clone(), plan.clone(), &origin, lanes));
            runs.push(RunJudge { plan, earlier_marks, commands: judge.transpose()? });
            earlier_marks += run.stream.marks().count();
        }
        let bits = runs[0].commands.iter().flat_map(|judge| judge.profile().bits.clone());
        let troubles = Trouble::BITS.map(|(name, meaning)| BitName { name: name.into(), meaning: meaning.into() });
        let profile = Profile {
            backend: "command".into(),
            adapter: format!(
                "{} under Linux {}, in {lanes} guest{}",
                file_system.name,
                guests.machine.kernel.release,
                if lanes == 1 { "" } else { "s" }
            ),
            version: Digest::of(&(env!("TEARLINE_JUDGE_SOURCE"), commands, guests.machine.kernel.contents)),
            bits: bits.chain(troubles).collect(),
            unit: if options.classes { WorkUnit::Class } else { WorkUnit::Block(1) },
            lanes,
        };
        Ok(Self {
            guests,
            plan: plan.clone(),
            facts: facts.clone(),
            profile,
            root: commands.root.clone(),
            runs,
            varying: VaryingRanges::new(&plan.stream),
            mounts: Default::default(),
            data: Default::default(),
            left: Default::default(),
        })
    }

    /// Tries the commands on each run's crash-free images, and the kernel on the disk as the first run left it.
    pub fn vet(mut self, learning: Learning, stop: &Stop) -> Result<(Arc<Self>, ReadyJudge), JudgeError> {
        let mut notes = Vec::new();
        for run in &mut self.runs {
            let Some(judge) = run.commands.take() else { continue };
            let (judge, _) = judge.vet(Learning { earlier: &[], ..learning }, stop)?;
            self.profile.version = Digest::of(&(self.profile.version, judge.profile().version));
            notes.extend(judge.notes());
            run.commands = Some(judge);
        }
        notes.sort();
        notes.dedup();
        let events = &self.plan.stream.events;
        let end = events.iter().position(|it| matches!(it, Event::Operation(it) if it.change.is_journaled()));
        let whole = self.recover(&self.plan.crash_free(end.unwrap_or(events.len())), &[], stop);
        match whole {
            Ok((Recovered { trouble: Some((_, output)), .. }, _)) => {
                return Err(JudgeError::Rejects(format!(
                    "the disk fails once all is written to it, with no crash:\n{output}"
                )));
            }
            Err(JudgeError::Unjudged(why)) if !stop.requested() => {
                return Err(JudgeError::Fatal(format!("the disk cannot be tried with no crash: {why}")));
            }
            whole => whole.map(drop)?,
        }
        let versions = self.runs[0].commands.as_ref().map(CommandJudge::legal_versions).unwrap_or_default();
        let judge = Arc::new(self);
        Ok((judge.clone(), ReadyJudge { versions, ..ReadyJudge::new(judge, notes) }))
    }

    pub fn examine(self, prepared: PreparedSegment, mask: &[u32], stop: &Stop) -> Result<FreshVerdict, JudgeError> {
        GuestSegment::new(Arc::new(self), Arc::new(prepared)).examine(mask, stop)
    }

    /// Each distinct tree so far, for each run and count of marks.
    pub fn left_trees(&self) -> Vec<LeftTree> {
        self.left.lock().values().cloned().collect()
    }
}

impl Judge for GuestJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// What the file system's own commands read is not observed, so no verdict serves another recording.
    fn context(&self, _: &Segment) -> Digest {
        Digest::of(&(self.facts.token, self.profile.unit))
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(GuestSegment::new(self, prepared)))
    }

    fn remarks(&self, evidence: &Evidence, _: bool) -> Vec<Note> {
        evidence.doubts.iter().cloned().collect()
    }

    fn still_holds(&self, evidence: &Evidence) -> bool {
        changed_file(evidence, &self.root).is_none()
    }
}
