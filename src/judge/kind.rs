//! The description of a judge, and the one place where a judge is made from it.

use super::command::{CommandJudge, Commands, DumpDiff, FailedRun, Learning, Sequel, SequelJudge, SequelStep};
use super::guest::GuestJudge;
use super::shader::{ConfirmedJudge, Shader, ShaderJudge};
use crate::model::{BitName, CrashModel, Cube, Leaf, Plan, PreparedSegment, Stream, Tear};
use crate::pool::reference::judge_state;
use crate::pool::{Backend, bit_names};
use crate::record::Origin;
use crate::search::{Adapters, Judge, JudgeError, JudgeOptions, ReadyJudge, Stop};
use std::sync::Arc;

/// In a guest, the program's own calls give only crash-free images, and those are alike in every model.
const CALLS_MODEL: CrashModel = CrashModel::new(Tear::None);

#[derive(Clone, Debug)]
pub enum JudgeKind {
    /// The pool's own. A cross-check enumerates, settles by classes too, and compares.
    Pool { backend: Backend, cross_check: bool },
    /// The user's commands, shader or both.
    Commands(Commands),
    /// The same commands, on a stream that follows one of the first stream's crashes or failed calls.
    Sequel(Commands, Lineage),
}

/// What a further stream goes on from.
#[derive(Clone, Debug)]
pub struct Lineage {
    first: Arc<Plan>,
    origin: Origin,
    /// The run in which a call has failed, with its plan once a recovery goes on from it.
    failed: Option<(FailedRun, Option<Arc<Plan>>)>,
    /// Set for a recovery.
    sequel: Option<Sequel>,
}

impl Lineage {
    /// What failed, and how the program ended.
    pub fn story(&self) -> Option<&str> {
        self.failed.as_ref().map(|(run, _)| run.story.as_str())
    }
}

/// One state, judged on the spot.
pub struct FreshVerdict {
    pub leaf: Leaf,
    /// The same, with the second recovery that a stored command verdict leaves out.
    pub whole: Leaf,
    pub bits: Vec<BitName>,
    pub output: Option<String>,
    pub diff: Option<DumpDiff>,
    pub sequel: Option<SequelStep>,
    pub failed_call: Option<String>,
    pub class: Option<Cube>,
}

impl FreshVerdict {
    pub(super) fn plain(leaf: Leaf, bits: Vec<BitName>) -> Self {
        Self { whole: leaf.clone(), leaf, bits, output: None, diff: None, sequel: None, failed_call: None, class: None }
    }
}

impl JudgeKind {
    pub fn pool(backend: Backend) -> Self {
        Self::Pool { backend, cross_check: false }
    }

    pub fn commands(&self) -> Option<&Commands> {
        if let Self::Commands(commands) | Self::Sequel(commands, _) = self { Some(commands) } else { None }
    }

    pub fn runs_commands(&self) -> bool {
        self.commands().is_some_and(Commands::can_judge)
    }

    /// Makes the judge of a plan, and tries it on the crash-free images.
    pub fn build(
        &self,
        options: JudgeOptions,
        plan: &Arc<Plan>,
        origin: &Origin,
        learning: Learning,
        stop: &Stop,
    ) -> Result<ReadyJudge, JudgeError> {
        let by_commands = |commands: &Commands| {
            let judge = CommandJudge::new(commands.clone(), plan.clone(), origin, options.jobs)?;
            let (judge, learned) = if options.classes { judge } else { judge.state_by_state() }.vet(learning, stop)?;
            Ok(ReadyJudge { notes: judge.notes(), versions: judge.legal_versions(), judge: Arc::new(judge), learned })
        };
        match (self, origin) {
            (Self::Pool { backend, cross_check: false }, Origin::Pool(promises)) => {
                backend.judge(plan, promises, options)
            }
            (Self::Pool { backend, .. }, Origin::Pool(promises)) => backend.cross_checked(plan, promises, options),
            (Self::Pool { .. }, _) | (_, Origin::Pool(_)) => Err(wrong_judge()),
            (Self::Commands(commands), Origin::Guest(facts)) => {
                Ok(GuestJudge::new(commands, (plan, facts), CALLS_MODEL, options, stop)?.vet(learning, stop)?.1)
            }
            (Self::Commands(commands @ Commands { shader: Some(shader), .. }), _) if shader.cross_check => {
                let first = by_shader(shader, plan, options.adapters)?;
                let tool = by_commands(commands)?;
                let agree = "A state counts as judged only if the shader and the commands agree on red or green.";
                let notes = [first.notes, tool.notes, vec![agree.into()]].concat();
                Ok(ReadyJudge { judge: Arc::new(ConfirmedJudge::new(first.judge, tool.judge)?), notes, ..tool })
            }
            (Self::Commands(Commands { shader: Some(shader), .. }), _) => by_shader(shader, plan, options.adapters),
            (Self::Commands(commands), _) => by_commands(commands),
            (Self::Sequel(commands, _), _) => {
                Ok(ReadyJudge::new(Arc::new(self.unvetted(commands, plan, origin, options.jobs)?), Vec::new()))
            }
        }
    }

    /// Records the recovery from one crash of a stream, or the run in which one of its calls fails.
    pub fn sequel(
        &self,
        plan: &Arc<Plan>,
        origin: &Origin,
        step: &SequelStep,
        stop: &Stop,
    ) -> Result<(Stream, Lineage), JudgeError> {
        let commands = self
            .commands()
            .filter(|it| it.can_judge() && it.file_system.is_none())
            .ok_or(JudgeError::Fatal("only commands have a recovery to crash, and not with --fs".into()))?;
        let judge = self.unvetted(commands, plan, origin, 1)?;
        let mut lineage = match self {
            Self::Sequel(_, lineage) => lineage.clone(),
            _ => Lineage { first: plan.clone(), origin: origin.clone(), failed: None, sequel: None },
        };
        if let SequelStep::FailedCall(fault) = step {
            let (stream, run) = judge.failed_run(*fault, stop)?;
            return Ok((stream, Lineage { failed: Some((run, None)), ..lineage }));
        }
        let (stream, sequel) = judge.sequel(step, stop)?;
        lineage.failed.iter_mut().for_each(|(_, own)| _ = own.get_or_insert(plan.clone()));
        Ok((stream, Lineage { sequel: Some(sequel), ..lineage }))
    }

    /// For a stream that no program has made.
    pub fn without_failed_calls(self) -> Self {
        match self {
            Self::Commands(commands) => Self::Commands(Commands { fail_calls: false, ..commands }),
            other => other,
        }
    }

    /// It learns each legal version when it first needs it.
    fn unvetted(
        &self,
        commands: &Commands,
        plan: &Arc<Plan>,
        origin: &Origin,
        jobs: usize,
    ) -> Result<SequelJudge, JudgeError> {
        let judge_of =
            |plan: &Arc<Plan>, origin| CommandJudge::new(commands.clone(), plan.clone(), origin, jobs).map(Arc::new);
        let Self::Sequel(_, Lineage { first, origin, failed, sequel }) = self else {
            return Ok(SequelJudge::new(judge_of(plan, origin)?, None));
        };
        let mut judge = judge_of(first, origin)?;
        if let Some((run, own)) = failed {
            judge = Arc::new(judge.of_failed_run(own.as_ref().unwrap_or(plan).clone(), run, false));
        }
        Ok(SequelJudge::new(judge, sequel.clone().map(|sequel| (plan.clone(), sequel))))
    }

    /// Judges that very state: on the CPU reference, with the commands, or else with the shader.
    pub fn examine(
        &self,
        segment: PreparedSegment,
        origin: &Origin,
        mask: &[u32],
        stop: &Stop,
    ) -> Result<FreshVerdict, JudgeError> {
        let plain = FreshVerdict::plain;
        let commands = match (self, origin) {
            (Self::Pool { .. }, Origin::Pool(promises)) => {
                return Ok(plain(Leaf::Judged(judge_state(&segment, promises, mask)), bit_names()));
            }
            (Self::Pool { .. }, _) | (_, Origin::Pool(_)) => return Err(wrong_judge()),
            (Self::Commands(commands), Origin::Guest(facts)) => {
                let judge =
                    GuestJudge::new(commands, (&segment.plan, facts), CALLS_MODEL, JudgeOptions::default(), stop)?;
                return judge.examine(segment, mask, stop);
            }
            (Self::Commands(commands) | Self::Sequel(commands, _), _) => commands,
        };
        if let Some(shader) = commands.shader.as_ref().filter(|_| !commands.can_judge()) {
            let judge = ShaderJudge::new(shader, &segment.plan)?;
            return Ok(plain(judge.examine(Arc::new(segment), mask, stop)?, judge.profile().bits.clone()));
        }
        let judge = self.unvetted(commands, &segment.plan, origin, 1)?;
        let bits = judge.profile().bits.clone();
        match judge.examine(Arc::new(segment), mask, stop) {
            Ok(seen) => {
                let mut whole = seen.verdict;
                whole.recoveries[1] = seen.without_recover;
                let fresh = plain(Leaf::Judged(seen.verdict), bits);
                Ok(FreshVerdict {
                    whole: Leaf::Judged(whole),
                    output: Some(seen.output),
                    diff: seen.diff,
                    sequel: seen.sequel,
                    failed_call: seen.failed_call,
                    class: Some(seen.class),
                    ..fresh
                })
            }
            Err(JudgeError::Unjudged(reason)) => Ok(plain(Leaf::Unjudged(reason), bits)),
            Err(fatal) => Err(fatal),
        }
    }
}

fn by_shader(shader: &Shader, plan: &Plan, adapters: Adapters) -> Result<ReadyJudge, JudgeError> {
    if let Adapters::OnWorkers { hardware } = adapters {
        let (judge, notes) = ShaderJudge::remote(shader, plan, hardware)?;
        return Ok(ReadyJudge::new(Arc::new(judge), notes));
    }
    let judge = ShaderJudge::new(shader, plan)?.vet(plan)?;
    let notes = judge.notes();
    Ok(ReadyJudge::new(Arc::new(judge), notes))
}

fn wrong_judge() -> JudgeError {
    JudgeError::Fatal("the judge does not fit its recording".into())
}
