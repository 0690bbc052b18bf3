//! A stream that a user asks to have judged, and how it becomes a job for the pipeline.

use super::{
    backend::{Backend, PoolJudges},
    cluster::{self, Spread},
    runs, words,
};
use crate::cluster::Server;
use crate::judge::{CrossCheck, Judge, Stop, command::Commands, reference::Reference};
use crate::model::{CrashModel, Digest, Plan, Tear};
use crate::pipeline::{Limits, StreamJob};
use crate::pool::{BUILT_IN, BuiltIn, Fault, Script, format::SECTOR_BYTES};
use crate::record::{
    self, Origin, Recording,
    blocklog::{self, Entries, Reading},
    program::{self, Program},
};
use crate::scheduler::{Options, Run};
use crate::store::{Demands, Strictness};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

const COMMAND_BUDGET: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Request {
    pub name: Option<String>,
    pub subject: Subject,
    pub model: CrashModel,
    pub classes: bool,
    /// For the pool: enumerate, settle by classes too, and compare.
    pub cross_check: bool,
    pub jobs: usize,
    pub limits: Limits,
    pub spread: Spread,
    pub is_demo: bool,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// The script is a built-in's name, or else a file.
    Pool {
        script: PathBuf,
        fault: Option<Fault>,
        backend: Backend,
    },
    BlockLog {
        log: PathBuf,
        base: PathBuf,
        reading: Reading,
        commands: Commands,
    },
    Program {
        program: Program,
        commands: Commands,
    },
}

impl Subject {
    /// The pool has no page cache, and `half` knows which of its tears equal an absence.
    pub fn usual_model(&self) -> CrashModel {
        CrashModel::new(if let Self::Pool { .. } = self { Tear::Half } else { Tear::Pages })
    }
}

impl Request {
    pub fn new(subject: Subject) -> Self {
        let jobs = thread::available_parallelism().map_or(1, usize::from);
        let budget = (!matches!(subject, Subject::Pool { .. })).then_some(COMMAND_BUDGET);
        let limits = Limits { budget, ..Limits::default() };
        Self {
            name: None,
            model: subject.usual_model(),
            subject,
            classes: true,
            cross_check: false,
            jobs,
            limits,
            spread: Spread::default(),
            is_demo: false,
        }
    }

    /// A file's folder is part of the name, so that two files' results never hide each other.
    pub fn name(&self) -> String {
        let of = |path: &Path| spelled_out(path.strip_prefix(".").unwrap_or(path));
        self.name.clone().unwrap_or_else(|| match &self.subject {
            Subject::Pool { script, fault: None, .. } => of(script),
            Subject::Pool { script, fault: Some(fault), .. } => format!("{}+{}", of(script), fault.name()),
            Subject::BlockLog { log, .. } => of(log).trim_end_matches(".log").into(),
            Subject::Program { program, .. } => program_name(program),
        })
    }

    /// Records the stream, and makes its judge. Nothing here touches a store.
    pub fn prepare(&self, judges: &PoolJudges, stop: &Stop) -> Result<StreamJob> {
        self.validate()?;
        let access = &self.spread.access;
        let server = access.url.is_some().then(|| Server::connect(access)).transpose()?;
        let (recording, run) = self.record(stop)?;
        let job = self.job(recording, judges, stop)?;
        let executor = server.map(|server| cluster::publish(server, self, &job)).transpose()?;
        Ok(StreamJob { run: run.map(|run| Arc::new(runs::kept_by_run(self, run))), executor, ..job })
    }

    /// Makes the judge of a recording.
    pub(super) fn job(&self, recording: Recording, judges: &PoolJudges, stop: &Stop) -> Result<StreamJob> {
        let Recording { stream, origin, notes } = recording;
        self.job_of(Arc::new(Plan::new(stream, self.model)?), origin, notes, judges, stop)
    }

    pub(super) fn job_of(
        &self,
        plan: Arc<Plan>,
        origin: Origin,
        mut notes: Vec<String>,
        judges: &PoolJudges,
        stop: &Stop,
    ) -> Result<StreamJob> {
        let commands = self.commands();
        self.check_bound(&plan)?;
        let (judge, versions): (Arc<dyn Judge>, _) = match (&self.subject, &origin, commands) {
            (Subject::Pool { backend, .. }, Origin::Pool(promises), _) if self.cross_check => {
                let (promises, enumerating) = (Arc::new(promises.clone()), Self { classes: false, ..self.clone() });
                let first = judges.choose(*backend, &enumerating, &plan, promises.clone(), &mut notes)?;
                notes.push("A state counts as judged only if the reference by classes gives the same verdict.".into());
                (Arc::new(CrossCheck::new(first, Arc::new(Reference::new(promises, true, self.jobs)))), Vec::new())
            }
            (Subject::Pool { backend, .. }, Origin::Pool(promises), _) => {
                (judges.choose(*backend, self, &plan, Arc::new(promises.clone()), &mut notes)?, Vec::new())
            }
            (.., Some(commands)) => {
                let vetted = commands.vetted(self.spread.adapters(), &plan, &origin, self.jobs, self.classes, stop)?;
                notes.extend(vetted.notes);
                (vetted.judge, vetted.versions)
            }
            _ => unreachable!("a script's recording has promises, and any other has commands"),
        };
        Ok(StreamJob {
            name: self.name(),
            notes,
            versions,
            commands: commands.cloned(),
            limits: self.limits,
            demands: Some(self.demands()),
            is_demo: self.is_demo,
            ..StreamJob::new(plan, origin, judge)
        })
    }

    fn demands(&self) -> Demands {
        let given = |is_given: bool, option: &str| is_given.then(|| option.to_owned());
        let (mut waived, mut required) = (Vec::new(), Vec::new());
        match &self.subject {
            Subject::Pool { .. } => {}
            Subject::BlockLog { reading, .. } => {
                waived.extend(given(reading.no_marks, "--no-marks"));
                waived.extend(if let Some(Entries::Count(count)) = reading.entries {
                    Some(format!("--entries {count}"))
                } else {
                    None
                });
                required.extend(given(reading.marks.is_some(), "--marks"));
            }
            Subject::Program { program, .. } => {
                // A pattern leaves out lines of standard output, and adds those of standard error.
                required.extend(program.mark.iter().map(|pattern| format!("--mark {pattern:?}")));
                waived.extend(required.iter().cloned().chain(given(program.no_marks, "--no-marks")));
                required.extend(program.also.iter().map(|folder| format!("--also {folder:?}")));
                waived.extend(program.ignore.iter().map(|glob| format!("--ignore {glob:?}")));
            }
        }
        let has_both = self.commands().and_then(|it| it.shader.as_ref()).is_some_and(|shader| shader.cross_check);
        required.extend(given(has_both, "--cross-check"));
        Demands { waived: waived.into_iter().collect(), required: required.into_iter().collect() }
    }

    pub(super) fn strictness(&self) -> Strictness {
        Strictness::new(self.model, self.limits.bound, self.commands(), Some(self.demands()))
    }

    pub(super) fn validate(&self) -> Result<()> {
        let is_idle = |it: &Commands| it.can_judge() && it.shader.as_ref().is_some_and(|shader| !shader.cross_check);
        ensure!(
            !self.commands().is_some_and(is_idle),
            "the shader alone would judge, and --check or --dump would never run; add --cross-check, or drop them"
        );
        Ok(self.commands().iter().try_for_each(|commands| commands.validate())?)
    }

    pub(super) fn has_its_files(&self) -> bool {
        match &self.subject {
            Subject::Pool { script, .. } => script_text(script).is_ok(),
            Subject::BlockLog { log, base, reading, .. } => {
                [log, base].into_iter().chain(&reading.marks).all(|it| it.exists())
            }
            Subject::Program { program, .. } => program.dir.iter().all(|dir| program.root.join(dir).is_dir()),
        }
    }

    fn commands(&self) -> Option<&Commands> {
        match &self.subject {
            Subject::Pool { .. } => None,
            Subject::BlockLog { commands, .. } | Subject::Program { commands, .. } => Some(commands),
        }
    }

    fn check_bound(&self, plan: &Plan) -> Result<()> {
        let (bound, marks) = (self.limits.bound, plan.stream.marks().count());
        ensure!(!bound.is_set() || self.commands().is_some(), "the pool is always judged whole, with no bound");
        let has_shader = self.commands().is_some_and(|commands| commands.shader.is_some());
        ensure!(!bound.is_set() || !has_shader, "a shader judges every state, with no bound");
        let by_sector = bound.max_missing.is_some() && self.model.tear == Tear::Sectors;
        ensure!(!by_sector, "--max-missing counts whole operations, so it cannot go with --tear sectors");
        let known = bound.from_mark.max(bound.to_mark) <= Some(marks) && plan.segments.iter().any(|it| bound.has(it));
        ensure!(known, "there are no {bound}: the stream has {}", words::count(marks, "mark"));
        Ok(())
    }

    fn record(&self, stop: &Stop) -> Result<(Recording, Option<Run>)> {
        match &self.subject {
            Subject::Pool { script, fault, .. } => {
                let whole_sectors = (self.model.sector_bytes as usize).is_multiple_of(SECTOR_BYTES);
                ensure!(whole_sectors, "the pool needs a --sector that is a multiple of {SECTOR_BYTES}");
                let built_in = script.to_str().and_then(BuiltIn::named).filter(|_| self.is_demo);
                let parsed = Script::parse(&built_in.map_or_else(|| script_text(script), |it| Ok(it.text.into()))?);
                let named = parsed.map(|it| Script { name: script.display().to_string(), ..it });
                let recording = named.and_then(|it| record::record_script(&it, *fault));
                Ok((recording.with_context(|| script.display().to_string())?, None))
            }
            Subject::BlockLog { log, base, reading, .. } => Ok((blocklog::read_block_log(log, base, reading)?, None)),
            Subject::Program { program, .. } => {
                Ok(program::record_run(program, &Options::default(), &|| stop.requested())?)
            }
        }
    }
}

/// Bytes that are not UTF-8 stay distinct, and can be typed.
fn spelled_out(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Two uses of one program get two names, so that the result of one never hides the other's.
fn program_name(Program { arguments, dir, setup, .. }: &Program) -> String {
    let file = arguments.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    let dir = dir.as_ref().map(|dir| dir.as_os_str());
    format!("{}-{}", file.display(), &Digest::of(&(arguments, dir, setup)).short()[..6])
}

fn script_text(script: &Path) -> Result<String> {
    if let Some(built_in) = script.to_str().and_then(BuiltIn::named) {
        ensure!(
            !script.is_file(),
            "{0} is both a file here and a built-in script; give the file as ./{0}, or rename it",
            script.display()
        );
        return Ok(built_in.text.into());
    }
    match fs::read(script) {
        Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        Err(error) => {
            let names: Vec<_> = BUILT_IN.iter().map(|script| script.name).collect();
            bail!("cannot read script {}: {error}; the built-in scripts are {}", script.display(), names.join(", "))
        }
    }
}

/// What the explorer judges on an empty store: something red at once, then ever larger streams.
pub fn demo() -> Vec<Request> {
    let streams = [
        ("tiny", None),
        ("tiny", Some(Fault::MissingBarrier)),
        ("tiny", Some(Fault::OverwriteInPlace)),
        ("first-write", None),
        ("first-write", Some(Fault::RootWithoutFua)),
        ("to-rollback", None),
        ("full", None),
    ];
    let pool = |(script, fault): (&str, _)| Subject::Pool { script: script.into(), fault, backend: Backend::Auto };
    streams.map(pool).map(|subject| Request { is_demo: true, ..Request::new(subject) }).into()
}
