//! Judges the states of one file with a user's own WGSL function. docs/reference/shaders.md is its manual.

mod confirm;
mod declarations;
mod file;
mod guards;
mod kernel;
mod operands;
mod program;
mod settings;
mod sums;
mod tables;

pub use confirm::{ConfirmedJudge, first_dispute};
pub use declarations::Declarations;
pub use program::ShaderProgram;
pub use settings::Shader;

use crate::gpu::{Gpus, MultiGpuJudge, RemoteJudge};
use crate::model::{Digest, Leaf, Plan, PreparedSegment, Segment};
use crate::search::{Judge, JudgeError, Note, Profile, SegmentJudge, Stop};
use file::JudgedFile;
use kernel::Kernel;
use std::sync::{Arc, OnceLock};

pub struct ShaderJudge {
    fleet: Arc<MultiGpuJudge>,
    /// The first adapter's, for single images.
    kernel: Arc<Kernel>,
    notes: Vec<Note>,
    /// Held so that a suite's streams share the open adapters.
    _cards: Arc<Gpus>,
}

impl ShaderJudge {
    /// A judge that can examine states. To judge a stream it must first be [vetted](Self::vet).
    pub fn new(shader: &Shader, plan: &Plan) -> Result<Self, JudgeError> {
        let program = Arc::new(ShaderProgram::new(shader).map_err(JudgeError::Fatal)?);
        let judged_file = Arc::new(JudgedFile::find(plan, shader.file.as_deref()).map_err(JudgeError::Fatal)?);
        let (cards, first) = (Gpus::shared(), OnceLock::new());
        let mut notes = Vec::from_iter(judged_file.note().map(Note::from));
        let fleet = MultiGpuJudge::of(&cards.open(&mut notes)?, |gpu| {
            let kernel = Arc::new(Kernel::new(gpu, program.clone(), judged_file.clone())?);
            first.get_or_init(|| kernel.clone());
            Ok(kernel)
        })?;
        let Some(kernel) = first.into_inner() else { unreachable!("a fleet has a member") };
        Ok(Self { fleet: Arc::new(fleet), kernel, notes, _cards: cards })
    }

    /// The same judge on other machines' adapters, where it is vetted too, with its notes.
    pub fn remote(shader: &Shader, plan: &Plan, hardware: bool) -> Result<(RemoteJudge, Vec<Note>), JudgeError> {
        let program = ShaderProgram::new(shader).map_err(JudgeError::Fatal)?;
        let judged_file = JudgedFile::find(plan, shader.file.as_deref()).map_err(JudgeError::Fatal)?;
        let version = kernel::version(&program, &judged_file, hardware);
        let bits = program.declared.bits.clone();
        Ok((
            RemoteJudge::new("shader", version, bits, kernel::context),
            Vec::from_iter(judged_file.note().map(Note::from)),
        ))
    }

    /// Tries the shader on the first and last crash-free images, where red is the user's mistake and no verdict.
    pub fn vet(mut self, plan: &Plan) -> Result<Self, JudgeError> {
        let name = &self.kernel.program.name;
        let (events, marks) = (plan.stream.events.len(), plan.stream.marks().count());
        let (last, mut observed) = self.kernel.try_image(&plan.crash_free(events), marks)?;
        match last {
            Leaf::Judged(verdict) if verdict.is_red() => {
                let names = self.profile().names(verdict.bits).join(", ");
                return Err(JudgeError::Fatal(format!(
                    "{name} is red ({names}) on the final image, with no crash, so it cannot tell what a crash broke"
                )));
            }
            Leaf::Unjudged(reason) => {
                self.notes.push(format!("Even the final image, with no crash, is unjudged: {reason}.").into());
                return Ok(self);
            }
            _ => observed = observed || self.kernel.try_image(&plan.crash_free(0), 0)?.1,
        }
        if !observed {
            let file = &self.kernel.judged_file;
            return Err(JudgeError::Fatal(format!(
                "{name} reads nothing that the stream changes in {file}, so every state would pass"
            )));
        }
        Ok(self)
    }

    /// Judges that very state.
    pub fn examine(&self, prepared: Arc<PreparedSegment>, mask: &[u32], stop: &Stop) -> Result<Leaf, JudgeError> {
        let block = prepared.radices.block_around(mask.to_vec(), 1);
        match self.fleet.clone().open(prepared).and_then(|open| open.judge(&block, stop)) {
            Ok(judged) => Ok(judged.verdicts.get(mask).clone()),
            Err(JudgeError::Unjudged(reason)) => Ok(Leaf::Unjudged(reason)),
            Err(fatal) => Err(fatal),
        }
    }

    /// What a reader of the verdicts should know about the judge, a sentence each.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.clone()
    }
}

impl Judge for ShaderJudge {
    fn profile(&self) -> &Profile {
        self.fleet.profile()
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.fleet.context(segment)
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        self.fleet.clone().open(prepared)
    }
}
