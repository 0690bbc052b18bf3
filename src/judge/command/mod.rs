//! Judges each state by running the user's commands in a private copy of it.

mod runner;
mod version;

use super::{Grain, Judge, JudgeError, Profile, Ruling, SegmentJudge, Stop};
use crate::{
    model::{BitName, Block, Diagram, Digest, Exit, Image, Leaf, Plan, Recovery, Scene, Segment, Verdict},
    record::Origin,
    trace::{Isolation, TraceError},
};
use runner::{NoVerdict, Runner, Trial};
use serde::{Deserialize, Serialize};
use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, RwLock},
    time::Duration,
};

/// The oracle bit of a failed check.
const CORRUPT: usize = 0;

/// The shell's statuses for a command that it cannot execute, and for one that it cannot find.
const NOT_EXECUTABLE: Exit = Exit::Code(126);
const NOT_FOUND: Exit = Exit::Code(127);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commands {
    pub recover: Option<String>,
    pub check: Option<String>,
    /// For each command on its own.
    pub timeout: Duration,
    /// The folder that tearline was started in, as an absolute path.
    pub root: PathBuf,
}

/// The commands, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Recover,
    Check,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Recover => "--recover",
            Self::Check => "--check",
        })
    }
}

impl Commands {
    fn steps(&self) -> impl Iterator<Item = (Step, &str)> {
        let steps = [(Step::Recover, &self.recover), (Step::Check, &self.check)];
        steps.into_iter().filter_map(|(step, command)| Some((step, command.as_deref()?)))
    }
}

/// A close look at one state.
#[derive(Clone, Debug)]
pub struct Examination {
    /// As judging stores it, with no second recovery outcome.
    pub verdict: Verdict,
    pub without_recover: Recovery,
    /// How each command ended, and what it printed.
    pub output: String,
}

pub struct CommandJudge {
    runner: Runner,
    plan: Arc<Plan>,
    profile: Profile,
    notes: Vec<String>,
}

impl CommandJudge {
    pub fn new(commands: Commands, plan: Arc<Plan>, origin: &Origin, jobs: usize) -> Result<Self, JudgeError> {
        if commands.check.as_deref().is_none_or(|check| check.trim().is_empty()) {
            return Err(JudgeError::Fatal("nothing would judge the states: give --check a command".into()));
        }
        if commands.timeout.is_zero() {
            return Err(JudgeError::Fatal("--timeout must be more than zero".into()));
        }
        let mut notes = Vec::new();
        let isolation = Isolation::in_namespaces().unwrap_or_else(|why| {
            notes.push(format!(
                "There are no namespaces here ({why}), so each execution runs in a temporary folder, \
                 $TEARLINE_JOB, and all share the machine's network."
            ));
            Isolation::Folder
        });
        let (environment, lanes) = (version::environment(&commands.root), jobs.max(1));
        let place = if isolation == Isolation::Folder { "temporary folders" } else { "namespaces" };
        let corrupt = BitName {
            name: "corrupt".into(),
            meaning: "the check fails or dies of a signal, or a command times out even when run alone".into(),
        };
        let profile = Profile {
            backend: "command".into(),
            adapter: format!("{lanes} job{} in {place}", if lanes == 1 { "" } else { "s" }),
            version: version::version(&commands, &environment, isolation),
            bits: vec![corrupt],
            grain: Grain::Block(1),
            lanes,
        };
        let is_device = matches!(origin, Origin::BlockLog);
        let runner = Runner { commands, environment, isolation, is_device, machine: RwLock::new(()) };
        Ok(Self { runner, plan, profile, notes })
    }

    /// What a reader of the verdicts should know about the judge, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    /// Runs the commands on the final image, where no crash is to blame. A failure there is a
    /// usage error, and [`JudgeError::Fatal`]. Being stopped is [`JudgeError::Unjudged`].
    pub fn vet(&self, stop: &Stop) -> Result<(), JudgeError> {
        let marks = self.marks(usize::MAX);
        let mut trial = self.trial(self.plan.crash_free(self.plan.stream.events.len()), &marks, stop);
        let execution = trial.unhurried(Step::Recover).map_err(|error| match error {
            TraceError::Stopped => JudgeError::Unjudged(error.to_string()),
            _ => JudgeError::Fatal(format!("the commands cannot be tried on the final image: {error}")),
        })?;
        for (step, ran) in &execution.0 {
            let problem = match ran.exit {
                NOT_FOUND => "fails with \"command not found\". Commands start in a copy of the state, so give a \
                              program of yours as $TEARLINE_ROOT/NAME, and see that PATH has the others"
                    .into(),
                NOT_EXECUTABLE => "names a file that cannot be executed".into(),
                Exit::TimedOut => format!(
                    "times out after {} on the final image, with no crash. Raise --timeout, and start a server \
                     in the background",
                    humantime::format_duration(self.runner.commands.timeout)
                ),
                exit if *step == Step::Check && exit != Exit::SUCCESS => {
                    "fails on the final image, with no crash, so it cannot tell what a crash broke".into()
                }
                _ => continue,
            };
            return Err(JudgeError::Fatal(format!("{step} {problem}:\n{}", execution.transcript())));
        }
        Ok(())
    }

    /// Judges one state afresh, and also checks it without `--recover`.
    pub fn examine(&self, scene: &Scene, mask: &[u32], stop: &Stop) -> Result<Examination, JudgeError> {
        let unjudged = |why: NoVerdict| JudgeError::Unjudged(why.to_string());
        let marks = self.marks(scene.segment().marks);
        let mut trial = self.trial(scene.image(mask), &marks, stop);
        let execution = trial.confirmed().map_err(unjudged)?;
        let without_recover = match self.runner.commands.recover {
            Some(_) => trial.unhurried(Step::Check).map_err(|error| unjudged(error.into()))?.recovery(),
            None => execution.recovery(),
        };
        Ok(Examination { verdict: execution.verdict(), without_recover, output: execution.transcript() })
    }

    fn trial<'a>(&'a self, image: Image, marks: &'a [u8], stop: &'a Stop) -> Trial<'a> {
        Trial { runner: &self.runner, image, marks, stop, executions: 0 }
    }

    /// The first marks, a line each.
    fn marks(&self, count: usize) -> Vec<u8> {
        self.plan.stream.marks().take(count).flat_map(|text| text.iter().chain(b"\n")).copied().collect()
    }
}

impl Judge for CommandJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The marks so far are already in a segment's identity.
    fn context(&self, _: &Segment) -> Digest {
        Digest::of(&self.runner.is_device)
    }

    fn open(self: Arc<Self>, scene: Arc<Scene>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(Opened { marks: self.marks(scene.segment().marks), judge: self, scene }))
    }
}

struct Opened {
    judge: Arc<CommandJudge>,
    scene: Arc<Scene>,
    marks: Vec<u8>,
}

impl Opened {
    /// A state's leaf, and the executions that it took.
    fn leaf(&self, mask: &[u32], stop: &Stop) -> (Leaf, u64) {
        if self.scene.segment().leaves_out_last && mask == self.scene.radices.all_persisted() {
            return (Leaf::LeftOut, 0);
        }
        let mut trial = self.judge.trial(self.scene.image(mask), &self.marks, stop);
        let leaf = match trial.confirmed() {
            Ok(execution) => Leaf::Judged(execution.verdict()),
            Err(NoVerdict::Trace(TraceError::Stopped)) => Leaf::Open,
            Err(why) => Leaf::Unjudged(why.to_string()),
        };
        (leaf, trial.executions)
    }
}

impl SegmentJudge for Opened {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<Ruling, JudgeError> {
        let radices = &self.scene.radices;
        let (mut mask, mut executions) = (block.first.clone(), 0);
        let verdicts = Diagram::of_block(radices, block, |diagram| {
            let mut nodes = Vec::new();
            for _ in 0..block.states {
                let (leaf, taken) = self.leaf(&mask, stop);
                nodes.push(diagram.leaf(leaf));
                executions += taken;
                radices.step(&mut mask, 0);
            }
            diagram.fold(0, nodes)
        });
        Ok(Ruling::new(verdicts, executions))
    }
}
