//! The exact machine of one program, and the guests that play its schedules.
//!
//! A run that is kept, replayed or cut by the clock starts from the snapshot, and so is a pure function of its inputs. Any
//! other is played in a guest that has played before, which is several times as quick: the scheduler fixes its course.

use super::files::RootFiles;
use super::orders::{Play, Played};
use crate::model::Digest;
use crate::ptrace::cannot;
use crate::ptrace::stacks::complete;
use crate::record::Origin;
use crate::record::program::{PreparedProgram, Program, ProgramError, RecordedRun};
use crate::scheduler::{Input, Preemption, PreemptionKind, RunOptions, Schedule, ScheduleTable, Survey};
use crate::search::Stop;
use crate::vm::{ExactGuest, ExactMachine, ExactSnapshot, VmError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The run on the host only shows which files the program uses, so a spin need not be waited out.
const HOST_PATIENCE: Duration = Duration::from_millis(500);
const HOST_STEPS: u64 = 1_000_000;

/// What a replay must know of the machine. Stored by position.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MachineFacts {
    /// Covers QEMU, the kernel and tearline's own build.
    pub identity: Digest,
    pub root: Option<OsString>,
    /// Set for a build, which fails too if it leaves other files than usual.
    pub build: Option<BuildFacts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildFacts {
    /// The host's folders that have debug files by build id.
    pub debug_folders: Vec<OsString>,
}

impl MachineFacts {
    pub fn debug_folders(&self) -> Vec<PathBuf> {
        self.build.iter().flat_map(|build| &build.debug_folders).map(PathBuf::from).collect()
    }
}

pub struct Machine {
    /// They change only if they may grow.
    files: Mutex<RootFiles>,
    may_grow: bool,
    pub build: Option<BuildFacts>,
    /// It is made when first needed, and again when the files have grown.
    stage: Mutex<Option<Arc<Stage>>>,
    /// Of the usual course from the step at which a search starts. One machine serves one search.
    survey: Mutex<Option<Arc<Survey>>>,
    /// A failure in a used guest did not repeat, so those serve no more.
    needs_fresh_guests: AtomicBool,
    pub(super) stop: Stop,
}

/// The machine with one set of files.
pub(super) struct Stage {
    pub snapshot: ExactSnapshot,
    facts: MachineFacts,
    files: RootFiles,
    image: Digest,
    used: Mutex<Vec<ExactGuest>>,
}

/// One play that is asked for.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub program: &'a PreparedProgram,
    pub preemptions: &'a [Preemption],
    pub options: &'a RunOptions,
    pub is_fresh: bool,
    pub survey_from: Option<u64>,
}

impl Asked<'_> {
    pub fn order(self, visit_at: u64) -> Result<Play, VmError> {
        let too_many =
            || VmError::Lacking(format!("a schedule in the VM has at most {} preemptions", ScheduleTable::MOST));
        Ok(Play {
            command: self.program.command.clone(),
            base: self.program.dated_base(),
            patience: self.options.patience,
            keeps_steps: self.is_fresh,
            survey_from: self.survey_from,
            table: ScheduleTable::of(self.preemptions).ok_or_else(too_many)?,
            max_steps: self.options.max_steps.unwrap_or(u64::MAX).to_le_bytes(),
            visit_at: visit_at.to_le_bytes(),
        })
    }
}

impl Machine {
    /// For a race. Without a root, the program is first played on the host, to learn which files it uses.
    pub fn for_program(program: &Program, prepared: &PreparedProgram, stop: &Stop) -> Result<Self, ProgramError> {
        if let Some(root) = &program.vm_root {
            let files = RootFiles::of_root(&program.root.join(root)).map_err(cannot("read --root"))?;
            return Ok(Self::with_files(files, false, stop));
        }
        let options = RunOptions {
            steps: false,
            stacks: false,
            patience: HOST_PATIENCE,
            max_steps: Some(HOST_STEPS),
            ..RunOptions::default()
        };
        let mut files = RootFiles::default();
        files.add_used(&prepared.play(&Schedule::default(), &options, &|| stop.requested())?.run.inputs);
        Ok(Self::with_files(files, true, stop))
    }

    /// If they `may_grow`, a run that misses a file of the host's is played again with it.
    pub fn with_files(files: RootFiles, may_grow: bool, stop: &Stop) -> Self {
        let (stage, survey, needs_fresh_guests) = Default::default();
        Self { files: files.into(), may_grow, build: None, stage, survey, needs_fresh_guests, stop: stop.clone() }
    }

    pub fn play(
        &self,
        program: &PreparedProgram,
        schedule: &Schedule,
        options: &RunOptions,
    ) -> Result<RecordedRun, ProgramError> {
        let mut preemptions = schedule.preemptions.clone();
        let asked = Asked { program, preemptions: &schedule.preemptions, options, is_fresh: false, survey_from: None };
        if let Some(search) = schedule.search {
            let mut known = self.survey.lock();
            let survey = match &*known {
                Some(survey) => survey.clone(),
                None => known
                    .insert(self.play_once(Asked { survey_from: Some(search.from_step), ..asked })?.1.into())
                    .clone(),
            };
            drop(known);
            preemptions.extend(survey.schedule(search.seed));
        }
        let asked = Asked { preemptions: &preemptions, ..asked };
        let is_timed = preemptions.iter().any(|it| matches!(it.action, PreemptionKind::Nanoseconds(_)));
        if options.steps || is_timed || self.needs_fresh_guests.load(Ordering::Relaxed) {
            return self.play_fresh(asked);
        }
        let (played, survey) = self.play_once(asked)?;
        if !survey.is_timed || played.run.passed() {
            return Ok(played);
        }
        let again = self.play_fresh(asked)?;
        self.needs_fresh_guests.fetch_or(again.run.passed(), Ordering::Relaxed);
        match again.run.passed() {
            true if schedule.search.is_some() => Err(ProgramError::Unrepeated(played.run.ending)),
            true => Ok(played),
            false => Ok(again),
        }
    }

    /// A preemption that has no effect still takes time, so a run that the clock has cut is played again without it.
    fn play_fresh(&self, asked: Asked) -> Result<RecordedRun, ProgramError> {
        let (played, survey) = self.play_once(Asked { is_fresh: true, ..asked })?;
        if survey.is_timed && played.run.preemptions.len() < asked.preemptions.len() {
            return self.play_fresh(Asked { preemptions: &played.run.preemptions, ..asked });
        }
        Ok(played)
    }

    fn play_once(&self, asked: Asked) -> Result<(RecordedRun, Survey), ProgramError> {
        loop {
            let stage = self.stage()?;
            // A fresh guest takes the place of a used one.
            let used = stage.used.lock().pop().filter(|_| !asked.is_fresh);
            let mut guest = used.map_or_else(|| stage.snapshot.start(&self.stop), Ok)?;
            let Played::Ended(played, survey) = guest.ask(&asked.order(u64::MAX)?, Duration::MAX, &self.stop)? else {
                return Err(VmError::Refused("the guest has held a run that it was to end".into()).into());
            };
            stage.used.lock().push(guest);
            let lacking =
                if self.may_grow { RootFiles::unlike_the_host(&played.run.inputs) } else { Default::default() };
            if !stage.files.clone().add_used(&lacking) {
                return Ok((stage.adopt(*played), survey));
            } else if self.files.lock().add_used(&lacking) {
                tracing::info!(files = ?lacking.keys(), "the guest lacks files");
                self.stage.lock().take();
            }
        }
    }

    pub(super) fn stage(&self) -> Result<Arc<Stage>, VmError> {
        let mut known = self.stage.lock();
        if let Some(stage) = &*known {
            return Ok(stage.clone());
        }
        let (machine, files) = (ExactMachine::new(&self.stop)?, self.files.lock().clone());
        let image = files.pack(&self.stop)?;
        let facts = MachineFacts { identity: machine.identity, root: files.root.clone(), build: self.build.clone() };
        let snapshot = machine.with_root(&image, &self.stop)?;
        Ok(known.insert(Arc::new(Stage { snapshot, facts, files, image: image.id, used: Mutex::default() })).clone())
    }
}

impl Stage {
    /// Gives a run the machine's files as its inputs, and an id that covers the machine.
    fn adopt(&self, RecordedRun { mut recording, mut run }: RecordedRun) -> RecordedRun {
        run.id = Digest::of(&(run.id, self.image, self.facts.identity));
        run.inputs.retain(|path, input| {
            *input == Input::Missing && self.facts.root.is_none() && input.here(path.as_ref()) == Input::Missing
        });
        run.inputs.extend(self.files.inputs.clone());
        if !run.steps.is_empty() {
            let files = self.files.inputs.keys().map(Path::new).filter(|_| self.facts.root.is_some());
            complete(&mut recording.stream.sites, &self.facts.debug_folders(), &Vec::from_iter(files));
        }
        if let Origin::Enclosed(program) = recording.origin {
            recording.origin = Origin::Exact(program, self.facts.clone());
        }
        RecordedRun { recording, run }
    }
}
